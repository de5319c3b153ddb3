"""Square tiles moved between rows picked by number and the columns of a block, transposed in registers.

`rows` is a contiguous (N, L) array and `block` a contiguous (L, M) one of the same float type. A tile joins
rows[members[place + i], label + j] to block[label + j, place + i]. Nothing is checked against bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from lsm_seg._base.compiled.decorator import intrinsic

TILE = 8
_LANE_NUMBERS = ir.VectorType(ir.IntType(32), TILE)


class _Tile:
    """Emits the loads and stores of one tile; `in_rows` and `in_block` are the addresses of its vectors."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, members, block = (
            context.make_array(signature.args[index])(context, builder, arguments[index])
            for index in range(3)
        )
        place, label = arguments[3:5]
        self.builder = builder
        self.vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), TILE)
        self.in_rows, self.in_block = [], []
        for step in map(place.type, range(TILE)):
            member = builder.load(builder.gep(members.data, [builder.add(place, step)]))
            self.in_rows.append(self._address(rows, builder.sext(member, place.type), label))
            self.in_block.append(self._address(block, builder.add(label, step), place))

    def _address(self, array: Any, row: Any, column: Any) -> Any:
        builder = self.builder
        offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
        return builder.bitcast(builder.gep(array.data, [offset]), self.vector.as_pointer())

    def load(self, address: Any) -> Any:
        return self.builder.load(address, align=4)

    def store(self, address: Any, vector: Any) -> None:
        self.builder.store(vector, address, align=4)

    def spread(self, value: Any) -> Any:
        vector = ir.Constant(ir.VectorType(value.type, TILE), ir.Undefined)
        first = self.builder.insert_element(vector, value, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, _LANE_NUMBERS([0] * TILE))

    def transposed(self, addresses: list[Any]) -> list[Any]:
        """Three rounds of interleaving the first half of the vectors with the second."""
        vectors, half = list(map(self.load, addresses)), TILE // 2
        orders = [[start + lane // 2 + lane % 2 * TILE for lane in range(TILE)] for start in (0, half)]
        for _ in range(3):
            vectors = [
                self.builder.shuffle_vector(vectors[index], vectors[index + half], _LANE_NUMBERS(order))
                for index in range(half)
                for order in orders
            ]
        return vectors


def _tile_intrinsic(move: Callable[[_Tile, Any], None], last_type: Any = None) -> Any:
    """`move`'s argument has the type of the rows, unless `last_type` says otherwise."""

    @intrinsic
    def tile(_: Any, rows: Any, members: Any, block: Any, place: Any, label: Any, last: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            move(_Tile(context, builder, signature, arguments), arguments[5])

        if rows.dtype != block.dtype or rows.layout != "C" or block.layout != "C":
            return None
        return types.void(rows, members, block, types.intp, types.intp, last_type or rows.dtype), emit

    return tile


def _to_block(tile: _Tile, factor: Any) -> None:
    for address, vector in zip(tile.in_block, tile.transposed(tile.in_rows), strict=True):
        tile.store(address, tile.builder.fmul(vector, tile.spread(factor)))


def _to_rows(tile: _Tile, factor: Any) -> None:
    for address, vector in zip(tile.in_rows, tile.transposed(tile.in_block), strict=True):
        tile.store(address, tile.builder.fmul(vector, tile.spread(factor)))


def _add_to_rows(tile: _Tile, done: Any) -> None:
    fresh = tile.builder.icmp_signed(">=", _LANE_NUMBERS(list(range(TILE))), tile.spread(done))
    for address, vector in zip(tile.in_rows, tile.transposed(tile.in_block), strict=True):
        row = tile.load(address)
        tile.store(address, tile.builder.select(fresh, tile.builder.fadd(row, vector), row))


# (rows, members, block, place, label, factor): overwrite with the other side times `factor`.
tile_to_block, tile_to_rows = _tile_intrinsic(_to_block), _tile_intrinsic(_to_rows)
# (rows, members, block, place, label, done): add, but for the first `done` labels.
add_tile_to_rows = _tile_intrinsic(_add_to_rows, types.int32)
