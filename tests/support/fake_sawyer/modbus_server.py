"""A Modbus RTU server on a pseudo-terminal. It shares no code with the driver's library."""

import contextlib
import os
import select
import struct
import threading
import time
import tty

_SLAVE_ADDRESS = 9


def compute_crc(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ 0xA001 * (value & 1)
    return struct.pack("<H", value)


class ModbusServer:
    """Serves `registers` on the device `port`.

    Attributes:
        frames: every request received.
        arrival_times_s: when each arrived.
        is_corrupting: whether its responses carry a wrong checksum.
    """

    def __init__(self, registers):
        self._registers, self.frames, self.is_corrupting = registers, [], False
        self.arrival_times_s = []
        self._master_fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        self.port, self._closing = os.ttyname(self._slave_fd), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            os.close(self._master_fd)
            os.close(self._slave_fd)

    def _serve(self):
        while not self._closing.is_set():
            if select.select([self._master_fd], [], [], 0.02)[0]:
                self.frames.append(frame := os.read(self._master_fd, 256))
                self.arrival_times_s.append(time.monotonic())
                if frame[0] == _SLAVE_ADDRESS and compute_crc(frame[:-2]) == frame[-2:]:
                    with contextlib.suppress(OSError):
                        response = self._build_response(frame)
                        os.write(
                            self._master_fd, response + compute_crc(response + b"?" * self.is_corrupting)
                        )

    def _build_response(self, frame):
        function, address, count = struct.unpack_from(">BHH", frame, 1)
        if function == 16:
            self._registers.write_registers(address, list(struct.unpack_from(f">{count}H", frame, 7)))
            return frame[:6]
        values = self._registers.read_registers(address, count)
        return struct.pack(f">3B{count}H", _SLAVE_ADDRESS, function, 2 * count, *values)
