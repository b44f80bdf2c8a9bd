"""Text from users' files, made safe for a terminal."""


def escape_control_characters(text: str) -> str:
    """Replace each unprintable character, including an undecodable byte of a path, by its escape sequence."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
