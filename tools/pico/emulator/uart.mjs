// UART 0 on a pty, at its real pace. rp2040js's own sends at no baud rate and is never full.

const FIFO_BYTES = 32;
const TRANSMIT_LEVEL = 4; // the FIFO interrupts as it falls to this
const [BUSY, TRANSMIT_FULL, TRANSMIT_EMPTY] = [1 << 3, 1 << 5, 1 << 7];
const [TRANSMIT_INTERRUPT, RECEIVE_TIMEOUT] = [1 << 5, 1 << 6];
const IDLE_NS = 1e6;

export function attachUart(mcu, pty) {
  const [uart] = mcu.uart;
  const sending = [];
  const { get: receiveFlags } = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(uart), "flags");
  Object.defineProperty(uart, "flags", {
    get: () =>
      (receiveFlags.call(uart) & ~TRANSMIT_EMPTY) |
      (sending.length ? BUSY : TRANSMIT_EMPTY) |
      (sending.length >= FIFO_BYTES ? TRANSMIT_FULL : 0),
  });
  uart.onByte = (byte) => sending.push(byte);
  uart.checkInterrupts = () => {
    mcu.setInterrupt(uart.irq, Boolean(uart.interruptStatus & uart.interruptMask));
  };

  const byteTime = mcu.clock.createAlarm(() => {
    if (sending.length) {
      pty.toHost.push(sending.shift());
      uart.interruptStatus |= sending.length === TRANSMIT_LEVEL ? TRANSMIT_INTERRUPT : 0;
    }
    if (!uart.enabled) {
      pty.toBoard = [];
    } else if (pty.toBoard.length) {
      uart.feedByte(pty.toBoard.shift()); // a full FIFO drops it
    } else if (!uart.rxFIFO.empty) {
      uart.interruptStatus |= RECEIVE_TIMEOUT;
    }
    uart.checkInterrupts();
    byteTime.schedule(uart.enabled ? 10e9 / uart.baudRate : IDLE_NS);
  });
  byteTime.schedule(IDLE_NS);
}
