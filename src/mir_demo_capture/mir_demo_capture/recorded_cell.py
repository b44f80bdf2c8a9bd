"""The cell layout and the objects that a bag stores beside its messages."""

from __future__ import annotations

from pydantic import PrivateAttr

from mir_cell.cell import Cell
from mir_cell.object_serialization import deserialize_objects
from mir_cell.object_set import ObjectSet
from mir_demo_capture.rosbag.reader import Bag
from mir_demo_capture.rosbag.storage import CELL_METADATA_KEY
from mir_utils.errors import InputError


class _CellWithStoredObjects(Cell):
    """A cell whose objects, in the absence of an objects file, are those of a bag."""

    _stored_objects: ObjectSet = PrivateAttr()

    def load_objects(self) -> ObjectSet:
        return super().load_objects() if self.objects else self._stored_objects


def restore_cell(bag: Bag, cell: Cell) -> Cell:
    """Return `cell`, with the sections and the objects that it does not set taken from a scanned `bag`."""
    try:
        cell = cell.fill_from_layout(bag.metadata.get(CELL_METADATA_KEY, "{}"))
    except ValueError as error:
        raise InputError(f"The cell layout stored in {bag.path} is corrupt. Copy the bag again.") from error
    if cell.objects or bag.objects_data is None:
        return cell
    restored = _CellWithStoredObjects.model_construct(set(cell.model_fields_set), **dict(cell))
    try:
        restored._stored_objects = deserialize_objects(bag.objects_data)
    except InputError as error:
        raise InputError(f"Cannot read the objects of {bag.path}. {error}") from error
    return restored
