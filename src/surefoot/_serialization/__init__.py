"""How a value is kept exact where its plain JSON would be read back as something else.

The sender reads its own JSON back, and writes each difference down as a *note*, which is stored beside that JSON. The
reader validates the JSON as it would anyone's, and then applies the notes.
"""
