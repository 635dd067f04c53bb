"""Decides what each piece means in its place: a call that is made, doubtful or only shown."""
