"""A Modbus RTU master on a serial port."""

from __future__ import annotations

import termios
import time
from contextlib import contextmanager
from typing import Iterator

import minimalmodbus
import serial

_SLAVE_ADDRESS, _BAUD_RATE = 9, 115200
_MIN_REQUEST_INTERVAL_S = 0.005  # Robotiq's minimum between two commands.
_RESPONSE_TIMEOUT_S = 0.05  # One lost frame must fit within the gripper's timeout.


class ModbusPort:
    """The gripper's registers. The port is locked against other masters, and reopened after an error.

    Every method raises `OSError` on failure.
    """

    def __init__(self, port: str, timeout_s: float = _RESPONSE_TIMEOUT_S) -> None:
        self._serial = serial.Serial(port, _BAUD_RATE, timeout=timeout_s, exclusive=True)
        self._instrument = minimalmodbus.Instrument(self._serial, _SLAVE_ADDRESS)
        self._next_request_time_s = 0.0

    def close(self) -> None:
        self._serial.close()

    def read_registers(self, address: int, count: int) -> list[int]:
        with self._run_transaction():
            return self._instrument.read_registers(address, count)

    def write_registers(self, address: int, values: list[int]) -> None:
        with self._run_transaction():
            self._instrument.write_registers(address, values)

    @contextmanager
    def _run_transaction(self) -> Iterator[None]:
        time.sleep(max(self._next_request_time_s - time.monotonic(), 0))
        try:
            if not self._serial.is_open:
                self._serial.open()
            yield
        except (OSError, termios.error) as error:
            # An unplugged adapter's descriptor never recovers, and holding it renames the device.
            self._serial.close()
            raise OSError(str(error)) from error
        finally:
            self._next_request_time_s = time.monotonic() + _MIN_REQUEST_INTERVAL_S
