"""A durable actor library. Of an actor's card it reads only the role, the rights and the rate.

The outside world calls a `Kernel`, which passes each write to the `Router`. The router hands an
envelope to an `Actor`, which returns a `Turn`: a new state and instructions. A `TurnWriter`
commits those, and the router then delivers the mail and starts the effects.
"""
