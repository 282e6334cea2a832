"""How words reach the agent that does a task's work.

An edit, a reason, an answer, a comment, a reply to mail and a steer each become a `Message` on the
task (`posting`). Each agent that works on the task is sent each message once, in order
(`sending`). Its entry or its mail shows whether it has been read (`marks`).
"""
