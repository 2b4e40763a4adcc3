"""A pickle parser that never imports, looks up or calls anything that a file names.

Python's own unpickler is unsafe even with a restricted `find_class`: it allocates as much memory
as a file declares, and hashes arbitrary nested objects. Here the cost of each opcode is bounded by
the bytes that it reads. `parse_pickle` builds a tree of inert nodes, and `PickleDecoder` converts
the nodes that the caller asks for to ordinary values.
"""

import math
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from wordvane.runtime.array_types import AnyArray

SIGNATURE_PATTERN = re.compile(rb"\x80[\x02-\x05]|ccopy_reg\n")
NUMERIC_DTYPE_PATTERN = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248])")

_STRING_DTYPE_PATTERN = re.compile(r"[<>|=]?[US]\d{1,6}")
_unpack_int32 = struct.Struct("<i").unpack_from
_unpack_float64 = struct.Struct(">d").unpack_from

# These are the opcodes of protocols 2 to 5, under their names in the pickletools module.
_OP_BINGET, _OP_LONG_BINGET = b"hj"
_OP_BINPUT, _OP_LONG_BINPUT, _OP_MEMOIZE = b"qr\x94"
_OP_BININT1, _OP_BININT2, _OP_BININT, _OP_BINFLOAT, _OP_LONG1, _OP_INT = b"KMJG\x8aI"
_OP_MARK, _OP_TUPLE, _OP_EMPTY_LIST, _OP_EMPTY_DICT, _OP_EMPTY_SET, _OP_FROZENSET = b"(t]}\x8f\x91"
_OP_APPEND, _OP_SETITEM, _OP_APPENDS, _OP_SETITEMS, _OP_ADDITEMS = b"aseu\x90"
_OP_GLOBAL, _OP_STACK_GLOBAL, _OP_REDUCE, _OP_NEWOBJ, _OP_NEWOBJ_EX, _OP_BUILD = b"c\x93R\x81\x92b"
_OP_OBJ, _OP_POP, _OP_POP_MARK, _OP_PROTO, _OP_FRAME, _OP_STOP = b"o01\x80\x95."
_OP_SHORT_BINUNICODE, _OP_BINUNICODE, _OP_BINUNICODE8 = b"\x8cX\x8d"
# These opcodes consume the stack down to the most recent MARK.
_MARK_OPCODES = frozenset(
    [_OP_SETITEMS, _OP_APPENDS, _OP_ADDITEMS, _OP_TUPLE, _OP_FROZENSET, _OP_OBJ, _OP_POP_MARK]
)
_CONSTANT_BY_OPCODE = {ord("N"): None, 0x88: True, 0x89: False, ord(")"): ()}
_TUPLE_SIZE_BY_OPCODE = {0x85: 1, 0x86: 2, 0x87: 3}
# The size in bytes of the length prefix, for the opcodes that push a string or bytes.
_PREFIX_SIZE_BY_OPCODE = {
    _OP_BINUNICODE: 4,
    _OP_BINUNICODE8: 8,
    ord("U"): 1,  # SHORT_BINSTRING
    ord("C"): 1,  # SHORT_BINBYTES
    ord("T"): 4,  # BINSTRING
    ord("B"): 4,  # BINBYTES
    0x8E: 8,  # BINBYTES8
    0x96: 8,  # BYTEARRAY8
}


class PickleNode:
    """An inert placeholder for a pickled class, function, object, dict or set.

    Attributes:
        name: The name of the class or function, without its module.
        arguments: The arguments that the unpickler would call it with.
        state: The value that the unpickler would pass to `__setstate__`.
        items: The elements of a set, or the alternating keys and values of a dict.
    """

    __slots__ = "arguments", "items", "name", "state"

    def __init__(self, name: str, arguments: Any = ()) -> None:
        self.name = name
        self.arguments = arguments
        self.state: Any = None
        self.items: list[Any] = []

    def extend(self, items: list[Any]) -> None:
        self.items += items


def is_zlib_pickle(head: bytes) -> bool:
    """Return whether `head` starts a pickle in a raw zlib stream, which is what joblib writes."""
    try:
        return bool(SIGNATURE_PATTERN.match(zlib.decompressobj().decompress(head, 16)))
    except zlib.error:
        return False


def parse_pickle(data: bytes) -> Any:
    """Parse a pickle into lists, tuples, numbers, strings, memoryviews (for bytes) and nodes."""
    stack: list[Any] = []
    outer_stacks: list[list[Any]] = []  # MARK starts a new stack, and saves the current one here.
    memo: dict[int, Any] = {}
    view = memoryview(data)
    offset = 0
    while True:  # The branches are ordered by frequency, for speed.
        opcode = data[offset]
        offset += 1
        if opcode == _OP_MEMOIZE:
            memo[len(memo)] = stack[-1]
        elif opcode == _OP_SHORT_BINUNICODE:
            start = offset + 1
            offset = start + data[offset]
            stack.append(data[start:offset].decode("utf-8", "surrogatepass"))
        elif opcode == _OP_LONG_BINGET:
            stack.append(memo[_unpack_int32(data, offset)[0]])
            offset += 4
        elif opcode == _OP_BININT:
            stack.append(_unpack_int32(data, offset)[0])
            offset += 4
        elif opcode == _OP_LONG_BINPUT:
            memo[_unpack_int32(data, offset)[0]] = stack[-1]
            offset += 4
        elif opcode == _OP_BININT1:
            stack.append(data[offset])
            offset += 1
        elif opcode == _OP_BINGET:
            stack.append(memo[data[offset]])
            offset += 1
        elif opcode == _OP_BININT2:
            stack.append(data[offset] | data[offset + 1] << 8)
            offset += 2
        elif prefix_size := _PREFIX_SIZE_BY_OPCODE.get(opcode):
            start = offset + prefix_size
            offset = start + int.from_bytes(data[offset:start], "little")
            content = view[start:offset]
            is_text = opcode in (_OP_BINUNICODE, _OP_BINUNICODE8)
            stack.append(str(content, "utf-8", "surrogatepass") if is_text else content)
        elif opcode == _OP_MARK:
            outer_stacks.append(stack)
            stack = []
        elif opcode in _CONSTANT_BY_OPCODE:
            stack.append(_CONSTANT_BY_OPCODE[opcode])
        elif tuple_size := _TUPLE_SIZE_BY_OPCODE.get(opcode):
            stack[-tuple_size:] = [tuple(stack[-tuple_size:])]
        elif opcode in _MARK_OPCODES:
            operands = stack
            stack = outer_stacks.pop()
            _apply_mark_opcode(opcode, operands, stack)
        elif opcode == _OP_STOP:
            return stack.pop()
        elif opcode == _OP_BINPUT:
            memo[data[offset]] = stack[-1]
            offset += 1
        else:
            offset = _apply_infrequent_opcode(opcode, data, offset, stack)


def _apply_mark_opcode(opcode: int, operands: list[Any], stack: list[Any]) -> None:
    """Apply an opcode whose `operands` are the values that were pushed since the last MARK."""
    if opcode == _OP_TUPLE:
        stack.append(tuple(operands))
    elif opcode == _OP_FROZENSET:
        stack.append(PickleNode("frozenset", (operands,)))
    elif opcode == _OP_OBJ:
        stack.append(PickleNode(operands[0].name, tuple(operands[1:])))
    elif opcode != _OP_POP_MARK:
        stack[-1].extend(operands)


def _apply_infrequent_opcode(opcode: int, data: bytes, offset: int, stack: list[Any]) -> int:
    """Apply an opcode whose argument starts at `offset`, and return the next opcode's offset."""
    if opcode in (_OP_REDUCE, _OP_NEWOBJ, _OP_NEWOBJ_EX):
        if opcode == _OP_NEWOBJ_EX:
            stack.pop()  # The keyword arguments are not needed.
        arguments = stack.pop()
        stack[-1] = PickleNode(stack[-1].name, arguments)
    elif opcode == _OP_BUILD:
        state = stack.pop()
        stack[-1].state = state
    elif opcode == _OP_EMPTY_LIST:
        stack.append([])
    elif opcode in (_OP_EMPTY_DICT, _OP_EMPTY_SET):
        stack.append(PickleNode("dict" if opcode == _OP_EMPTY_DICT else "set"))
    elif opcode in (_OP_APPEND, _OP_SETITEM):
        value = stack.pop()
        items = [value] if opcode == _OP_APPEND else [stack.pop(), value]
        stack[-1].extend(items)
    elif opcode == _OP_BINFLOAT:
        stack.append(_unpack_float64(data, offset)[0])
        return offset + 8
    elif opcode == _OP_LONG1:
        stop = offset + 1 + data[offset]
        stack.append(int.from_bytes(data[offset + 1 : stop], "little", signed=True))
        return stop
    elif opcode == _OP_INT:  # Python 2 writes integers of more than 32 bits as decimal text.
        stop = data.index(b"\n", offset, offset + 24)
        stack.append(int(data[offset:stop]))
        return stop + 1
    elif opcode == _OP_GLOBAL:  # The first line is the module, which is ignored.
        start = data.index(b"\n", offset) + 1
        stop = data.index(b"\n", start)
        stack.append(PickleNode(data[start:stop].decode()))
        return stop + 1
    elif opcode == _OP_STACK_GLOBAL:
        name = stack.pop()
        if not isinstance(name, str):
            raise ValueError("the name of a class or function is not a string")
        stack[-1] = PickleNode(name)
    elif opcode == _OP_POP:
        stack.pop()
    elif opcode in (_OP_PROTO, _OP_FRAME):
        return offset + (1 if opcode == _OP_PROTO else 8)
    else:
        raise ValueError(f"unsupported opcode {opcode:#x} at byte {offset - 1:,}")
    return offset


class PickleDecoder:
    """Converts the output of `parse_pickle` to ordinary Python and NumPy values on demand.

    A small pickle can reference one large value many times. To bound memory and time, the total
    size of all decoded values is limited by a quota that is proportional to `file_size`.
    """

    def __init__(self, file_size: int) -> None:
        self._remaining_quota = 16 * file_size + (1 << 20)

    def consume_quota(self, size: int) -> None:
        """Subtract `size` from the quota, and raise ValueError if the quota is exceeded."""
        self._remaining_quota -= size
        if self._remaining_quota < 0:
            raise ValueError("it references the same values too many times")

    def decode_scalar(self, value: object) -> Any:
        """Return None, a number or a string. Bytes are decoded as UTF-8, for Python 2's strings."""
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, PickleNode) and value.name == "scalar":  # A NumPy scalar.
            dtype_node, content = value.arguments
            buffer = self._decode_bytes(content) or bytes(4)  # An empty string has no bytes.
            value = np.frombuffer(buffer, self._decode_dtype(dtype_node), 1).item()
            if not isinstance(value, bytes):
                return value
            value = memoryview(value)
        return str(self._decode_bytes(value), "utf-8", "backslashreplace")

    def _decode_bytes(self, value: object) -> bytes | memoryview:
        # Protocol 2 has no bytes type. It stores bytes() or codecs.encode(text, "latin1") instead.
        if isinstance(value, PickleNode) and value.name == "bytes" and not value.arguments:
            return b""
        if isinstance(value, PickleNode) and value.name == "encode":
            value = memoryview(value.arguments[0].encode("latin-1"))
        if not isinstance(value, memoryview):
            raise ValueError("expected a string or a number, but found an object")
        self.consume_quota(len(value))
        return value

    def _decode_ascii(self, value: object) -> str:
        """Decode a string in a dtype. Unlike `decode_scalar`, this cannot recurse into a dtype."""
        return value if isinstance(value, str) else str(self._decode_bytes(value), "ascii")

    def _decode_dtype(self, node: PickleNode) -> np.dtype[Any]:
        """Return a numeric or string dtype. Any other, such as object, raises ValueError."""
        byte_order = self._decode_ascii(node.state[1])[:1]
        name = byte_order + self._decode_ascii(node.arguments[0])[:8]
        if not (NUMERIC_DTYPE_PATTERN.fullmatch(name) or _STRING_DTYPE_PATTERN.fullmatch(name)):
            raise ValueError(f"an array has the unsupported dtype {name!r}")
        return np.dtype(name.replace("U0", "U1").replace("S0", "S1"))

    def decode_array(self, value: object) -> AnyArray:
        """Return an array of numbers or strings, which may be a read-only view of the file."""
        if not isinstance(value, PickleNode) or value.name not in ("_reconstruct", "_frombuffer"):
            raise ValueError("an array is missing")
        if value.name == "_frombuffer":  # NumPy pickles arrays this way with protocol 5.
            content, dtype_node, shape, order = value.arguments
            is_fortran = order == "F"
        else:
            shape, dtype_node, is_fortran, content = value.state[-4:]
        if len(shape) > 2 or not all(isinstance(length, int) and length >= 0 for length in shape):
            raise ValueError("an array has an invalid shape")
        array = np.frombuffer(self._decode_bytes(content), self._decode_dtype(dtype_node))
        if len(array) != math.prod(shape):
            raise ValueError("the size of an array does not match its shape")
        return array.reshape(shape, order="F" if is_fortran is True else "C")

    def decode_sequence(self, value: Any) -> list[Any]:
        """Return the elements of a list, tuple, set or array, without decoding them."""
        if isinstance(value, PickleNode) and value.name in ("set", "frozenset"):
            value = value.arguments[0] if value.arguments else value.items
        elif _is_object_array(value):
            value = value.state[-1]
        elif isinstance(value, PickleNode):
            return self.decode_array(value).ravel().tolist()
        if not isinstance(value, list | tuple):
            raise ValueError("a list is missing")
        self.consume_quota(len(value))
        return list(value)

    def iterate_dict_items(self, node: PickleNode) -> Iterator[tuple[Any, Any]]:
        """Return an iterator over the keys and values of a dict, without decoding them."""
        self.consume_quota(len(node.items))
        return zip(node.items[::2], node.items[1::2], strict=True)

    def decode_attributes(self, value: object) -> dict[str, Any]:
        """Return an object's undecoded attributes by name, or an empty dict for other values."""
        state = getattr(value, "state", None)
        if not isinstance(state, PickleNode):
            return {}
        items = self.iterate_dict_items(state)
        return {str(self.decode_scalar(name)): attribute for name, attribute in items}


def _is_object_array(value: object) -> bool:
    """Return whether `value` is a NumPy array of Python objects."""
    if not isinstance(value, PickleNode):
        return False
    return value.name == "_reconstruct" and isinstance(value.state[-1], list)


def is_scalar(value: object) -> bool:
    """Return whether `PickleDecoder.decode_scalar` accepts `value`."""
    if isinstance(value, PickleNode):
        return value.name in ("scalar", "encode", "bytes")
    return not isinstance(value, list | tuple)


def get_type_name(value: object) -> str:
    """Return the name of the class that a parsed value had when it was pickled."""
    return value.name if isinstance(value, PickleNode) else type(value).__name__
