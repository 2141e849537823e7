"""The characters that would steer a terminal, each with a harmless spelling."""

_CODES = (
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),  # line breaks, and changes of the direction of writing
    *range(0x2066, 0x206A),
)
SPELLED_OUT = {chr(code): ascii(chr(code))[1:-1] for code in _CODES}
IN_CELLS = {character: spelling for character, spelling in SPELLED_OUT.items() if character not in "\t\n"}
