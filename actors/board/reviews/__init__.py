"""What finished work goes through before it is done: checks, reviews and approvals."""
