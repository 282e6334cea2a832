"""What the tests share. Models' replies are scripted; everything else is real."""
