"""What the user asks for (`settings`, `parsing`), and the `plan` that `defaults` makes of it."""
