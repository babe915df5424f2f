"""The client's end of a QUIC connection: aioquic's state machine on a plain socket.

Importing it skips the importer's tests if the program was built without HTTP/3.
"""

import random
import select
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress

from cryptography.hazmat.primitives.asymmetric import types
from cryptography.hazmat.primitives.serialization import Encoding

from .features import require_http3
from .waiting import PATIENCE, background
from .wire import family_of

require_http3()

# Besides its check of certificates, which is off here, aioquic wants only these two names for its annotations
# from a newer cryptography than Debian 12's.
for alias in "CertificateIssuerPublicKeyTypes", "PrivateKeyTypes":
    vars(types).setdefault(alias, object)

try:
    from aioquic import tls
    from aioquic.buffer import Buffer
    from aioquic.quic import events
    from aioquic.quic.configuration import QuicConfiguration
    from aioquic.quic.connection import MAX_STREAM_DATA_FRAME_CAPACITY, QuicConnection
    from aioquic.quic.crypto import CryptoError
    from aioquic.quic.packet import QuicFrameType, QuicPacketType
    from aioquic.quic.packet_builder import QuicDeliveryState, QuicPacketBuilder
except ModuleNotFoundError as error:
    raise ImportError(f"{error}: `make deps-aioquic` gets what the tests' HTTP/3 client needs") from None

# aioquic allows 1 KiB for a ClientHello with a ticket, but a ticket may hold a client's certificate.
tls.Buffer = lambda capacity=0, **data: Buffer(**data or {"capacity": max(capacity, 1 << 14)})

STREAM_WINDOW = 1 << 18
CRYPTO_ERROR = 0x100  # Plus the number of a TLS alert.


def dial(address, host=None):
    dialler = socket.socket(family_of(address), socket.SOCK_DGRAM)
    dialler.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    dialler.bind((host or "", 0))
    dialler.connect(address)
    return dialler


class Machine(QuicConnection):
    """All that reaches into aioquic's private parts is here."""

    lone_frames_acknowledged = 0
    misses_stop_sending = False  # As if it were lost until the stream has been delivered, when it is moot.

    def __init__(self, worker=None, **options):
        super().__init__(**options)
        if worker is not None:
            first_id = worker.to_bytes(2, "big") + self._peer_cid.cid[2:]
            self._peer_cid.cid = self._original_destination_connection_id = first_id
        self._ack_delay = 0  # On loopback, even a millisecond would be most of a round trip.

    def _write_stream_limits(self, builder, space, stream):
        """The library would widen a window as data arrives, whether or not anybody reads it."""
        if stream.max_stream_data_local_sent != stream.max_stream_data_local:
            frame = builder.start_frame(QuicFrameType.MAX_STREAM_DATA, MAX_STREAM_DATA_FRAME_CAPACITY,
                                        self._on_max_stream_data_delivery, (stream,))
            frame.push_uint_var(stream.stream_id)
            frame.push_uint_var(stream.max_stream_data_local)
            stream.max_stream_data_local_sent = stream.max_stream_data_local

    def _write_stream_frame(self, builder, space, stream, max_offset):
        """The library would lose a lone FIN that does not fit into the packet."""
        if builder.remaining_flight_space < 32:
            return 0
        return super()._write_stream_frame(builder, space, stream, max_offset)

    def _write_reset_stream_frame(self, builder, stream):
        """The library would send this, and the next, for a stream beyond the peer's limit."""
        if not stream.is_blocked:
            super()._write_reset_stream_frame(builder, stream)

    def _write_stop_sending_frame(self, builder, stream):
        if not stream.is_blocked:
            super()._write_stop_sending_frame(builder, stream)

    def _handle_stop_sending_frame(self, context, frame_type, buf):
        """The library would fail on a stream that is reset already."""
        number, code = buf.pull_uint_var(), buf.pull_uint_var()
        if not self.misses_stop_sending:
            self.reset_stream(number, code)
        self._events.append(events.StopSendingReceived(error_code=code, stream_id=number))

    def reset_stream(self, stream_id, error_code):
        stream = self._streams.get(stream_id)
        if stream and stream.sender._reset_error_code is None and not stream.sender.is_finished:
            stream.sender.reset(error_code)

    def stop_stream(self, stream_id, error_code):
        if stream_id in self._streams:
            super().stop_stream(stream_id, error_code)

    def allow(self, number, offset):
        if stream := self._streams.get(number):
            stream.max_stream_data_local = max(stream.max_stream_data_local, offset)

    def room(self, number):
        """How many more bytes the peer's windows let the stream send."""
        stream = self._streams[number]
        queued = sum(each.sender._buffer_stop - each.sender.highest_offset
                     for each in self._streams.values() if each.sender._reset_error_code is None)
        return min(stream.max_stream_data_remote - stream.sender._buffer_stop,
                   self._remote_max_data - self._remote_max_data_used - queued)

    def has_unsent(self, number):
        return self._streams[number].sender.highest_offset < self._streams[number].sender._buffer_stop

    def lone_frame(self, kind, payload=b""):
        """A datagram that neither the pace nor the congestion window holds back, and that is sent once."""
        builder = QuicPacketBuilder(host_cid=self.host_cid, peer_cid=self._peer_cid.cid, is_client=True,
                                    version=self._version, max_datagram_size=1200,
                                    packet_number=self._packet_number)
        builder.start_packet(QuicPacketType.ONE_RTT, self._cryptos[tls.Epoch.ONE_RTT])
        builder.start_frame(kind, handler=self.count_lone_frame).push_bytes(payload)
        (datagram,), (packet,) = builder.flush()
        self._packet_number = builder.packet_number
        packet.sent_time, packet.in_flight = time.monotonic(), False
        self._loss.on_packet_sent(packet=packet, space=self._spaces[tls.Epoch.ONE_RTT])
        return datagram

    def lose_next_with(self, content):
        """Drops the next packet that holds these bytes. Returns a list, which then has its payload."""
        keys, lost = self._cryptos[tls.Epoch.ONE_RTT], []
        decrypt = keys.decrypt_packet

        def decrypt_or_lose(*arguments):
            header, payload, number = decrypt(*arguments)
            if content in payload and not lost:
                lost.append(payload)
                raise CryptoError("lost")
            return header, payload, number
        keys.decrypt_packet = decrypt_or_lose
        return lost

    def count_lone_frame(self, delivery):
        self.lone_frames_acknowledged += delivery == QuicDeliveryState.ACKED

    def is_delivered(self):
        """Whether the peer has acknowledged all data and resets."""
        return all(each.is_blocked or each.sender.is_finished
                   or each.sender._reset_error_code is None and each.sender._buffer_fin is None
                   and not each.sender._buffer for each in self._streams.values())

    def is_stateless_reset(self, datagram):
        return datagram[-16:] == self._peer_cid.stateless_reset_token

    @property
    def closure(self):
        """The library tells of it only after the time of draining."""
        return self._close_event

    @property
    def stream_limit(self):
        return self._remote_max_streams_bidi

    def worker_among(self, count):
        """The one that has given out the peer's id."""
        return int.from_bytes(self._peer_cid.cid[:2], "big") % count

    @property
    def was_retried(self):
        return self._retry_count > 0

    @property
    def peer_chain(self):
        """In DER, the leaf first. A resumed session has none."""
        chain = [self.tls._peer_certificate, *self.tls._peer_certificate_chain]
        return [each.public_bytes(Encoding.DER) for each in chain if each]


class Quic:
    """`with connection as machine` locks aioquic's state, and sends what it then has to say.

    A thread receives, acknowledges and retransmits meanwhile. What it has seen:

        handshake                  aioquic's HandshakeCompleted, with `session_resumed`, or None
        tickets, tokens            for a later connection's `session_ticket` and `token`
        ended, close_code          the code is None after a stateless reset, which sets `was_reset`
        sent, received, dropped    counts of datagrams

    `loss` is the share of datagrams that is dropped in each direction. It may be changed at any time.
    """

    NO_ERROR = 0

    def __init__(self, address, name="localhost", own=None, loss=0, source=None, patience=PATIENCE,
                 worker=None, **options):
        """`name` is the SNI, `own` a client's Certificate, `source` a host, `options` QuicConfiguration's.

        `worker` chooses which one is to serve it, modulo their count.
        """
        usual = dict(alpn_protocols=["h3"], server_name=name, verify_mode=ssl.CERT_NONE, max_data=1 << 40,
                     max_stream_data=STREAM_WINDOW, idle_timeout=3600)
        self.configuration = QuicConfiguration(**usual | options)
        if own:
            self.configuration.load_cert_chain(own.path, own.key_path)
        self.address = address
        self.loss = loss
        self.patience = patience
        self.dice = random.Random(1)
        self.tickets, self.tokens = [], []
        self.sent = self.received = self.dropped = self.pings = self.pongs = 0
        self.handshake = self.close_code = self.fault = self.alarm = self.gathered = None
        self.ended = self.was_reset = False
        self.changed = threading.Condition()
        self.socket = dial(address, source)
        self.bell, self.bell_pull = socket.socketpair()
        self.former_sockets = []
        self.machine = Machine(worker, configuration=self.configuration,
                               session_ticket_handler=self.tickets.append, token_handler=self.tokens.append)
        with self as machine:
            machine.connect(address, time.monotonic())
        self.pump = background(self.run)

    def __enter__(self):
        self.changed.acquire()
        return self.machine

    def __exit__(self, *_):
        try:
            self.transmit()
            if self.alarm and not self.ended and self.machine.get_timer() < self.alarm:
                self.wake()
        finally:
            self.changed.notify_all()
            self.changed.release()

    def wake(self):
        self.alarm = None
        self.bell_pull.send(b"!")

    def drops(self):
        is_lost = self.dice.random() < self.loss
        self.dropped += is_lost
        return is_lost

    def transmit(self):
        for datagram, _ in [] if self.ended else self.machine.datagrams_to_send(time.monotonic()):
            self.sent += 1
            if self.gathered is not None:
                self.gathered.append(datagram)
            elif not self.drops():
                with suppress(ConnectionRefusedError):
                    self.socket.send(datagram)

    def receive(self):
        """A few at a time, so that acknowledgements keep flowing."""
        with suppress(BlockingIOError, ConnectionRefusedError):
            for _ in range(32):
                datagram = self.socket.recv(1 << 16, socket.MSG_DONTWAIT)
                self.received += 1
                if self.drops():
                    continue
                self.was_reset |= self.machine.is_stateless_reset(datagram)
                self.machine.receive_datagram(datagram, self.address, time.monotonic())

    def turn(self):
        with self as machine:
            self.alarm = None
            if self.ended:
                return
            self.receive()
            if machine.get_timer() <= time.monotonic():
                machine.handle_timer(time.monotonic())
            while event := machine.next_event():
                self.record(event)
            if machine.closure:
                self.close_code = machine.closure.error_code
            self.transmit()
            self.ended = self.was_reset or machine.closure is not None

    def sleep(self):
        with self.changed:
            alarm = self.alarm = self.machine.get_timer()
            ready = select.poll()
            for each in self.socket, self.bell:
                ready.register(each, select.POLLIN)
        if self.bell.fileno() in dict(ready.poll(max(0, alarm - time.monotonic()) * 1000)):
            self.bell.recv(4096)

    def run(self):
        try:
            while not self.ended:
                self.sleep()
                self.turn()
        except Exception as fault:
            with self.changed:
                self.fault, self.ended = fault, True
                self.changed.notify_all()

    def record(self, event):
        if isinstance(event, events.HandshakeCompleted):
            self.handshake = event
        elif isinstance(event, events.PingAcknowledged):
            self.pongs = max(self.pongs, event.uid)

    def wait_for(self, condition):
        """The condition's value, once it is true or the connection has ended."""
        with self.changed:
            held = self.changed.wait_for(lambda: condition() or self.ended, self.patience)
            if self.fault:
                raise self.fault
            assert held, "the proxy stayed silent"
            return condition()

    def settle(self):
        """Returns once the proxy has acknowledged all that was sent, and then a PING."""
        self.wait_for(self.machine.is_delivered)
        with self as machine:
            self.pings += 1
            machine.send_ping(self.pings)
        assert self.wait_for(lambda: self.pongs == self.pings), f"closed with code {self.close_code}"

    def fall_quiet(self):
        """Returns once neither side has sent anything for a moment, so no acknowledgement is owed."""
        with self.changed:
            while True:
                count = self.sent + self.received
                if not self.changed.wait_for(lambda: self.sent + self.received > count, 0.05):
                    return

    @contextmanager
    def held_back(self):
        """Gathers the block's datagrams in a list, and at its end sends what is in that list."""
        with self:
            self.gathered = datagrams = []
            try:
                yield datagrams
            finally:
                self.transmit()
                self.gathered = None
            for datagram in datagrams:
                self.socket.send(datagram)

    def rebind(self, source=None, new_id=False):
        """Goes on from another port, as behind a NAT. With `new_id` it is a migration that was meant."""
        with self as machine:
            self.former_sockets.append(self.socket)
            self.socket = dial(self.address, source)
            if new_id:
                machine.change_connection_id()
            self.wake()

    def ends(self):
        return self.wait_for(lambda: self.ended)

    def wait_for_close(self):
        """The code of CONNECTION_CLOSE."""
        self.ends()
        return self.close_code

    def vanish(self):
        """Falls silent without a word."""
        with self.changed:
            if not self.ended:
                self.ended = True
                self.wake()
            self.changed.notify_all()

    def leave(self, code=None):
        """Sends CONNECTION_CLOSE."""
        with self as machine:
            self.loss = 0
            machine.close(self.NO_ERROR if code is None else code)
            self.transmit()
            self.vanish()

    def close(self, code=None):
        self.leave(code)
        self.pump.result(PATIENCE)
        for each in self.socket, self.bell, self.bell_pull, *self.former_sockets:
            each.close()
