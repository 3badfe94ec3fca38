// A USB host that enumerates the board, and joins each of its serial ports to a pty.
// As on Linux, opening a port raises DTR, and a port that is not open is not read.

const TRANSFER_NS = 87e3; // between bulk transfers, which gives a full-speed bus's usual rate
const FRAME_NS = 1e6;
const PACKET_BYTES = 64;
const [SET_ADDRESS, GET_DESCRIPTOR, SET_CONFIGURATION, SET_LINE_STATE] = [5, 6, 9, 0x22];
const [TO_DEVICE, TO_HOST, TO_INTERFACE] = [0, 0x80, 0x21];
const CONFIGURATION = 0x200;
const [INTERFACE, ENDPOINT] = [4, 5];
const [CDC_CONTROL, CDC_DATA] = [2, 10];
// The controller's buffers: where the word that controls an IN endpoint lies, and its bits.
const inControl = (endpoint) => 0x80 + 8 * endpoint;
const [LENGTH, AVAILABLE, FULL] = [0x3ff, 0x400, 0x8000];
const [FRAME_NUMBER, START_OF_FRAME] = [0x48, 1 << 17];

export class UsbHost {
  constructor(mcu, ptys) {
    this.mcu = mcu;
    this.usb = mcu.usbCtrl;
    this.ptys = ptys;
    this.ports = [];
    this.requests = [];
    this.asking = null;
    const { usb } = this;
    usb.onUSBEnabled = () => usb.resetDevice();
    usb.onResetReceived = () => this.enumerate();
    usb.onEndpointWrite = (endpoint, data) => endpoint === 0 && this.takeAnswer(data);
    usb.onEndpointRead = (endpoint, size) => {
      this.ports.filter((port) => port.out === endpoint).forEach((port) => (port.wanted = size));
    };
    // rp2040js takes IN data at once. Here it waits in its buffer until the host asks.
    const takeAtOnce = usb.DPRAMUpdated.bind(usb);
    usb.DPRAMUpdated = (offset, value) => {
      if (!this.ports.some((port) => inControl(port.in) === offset)) takeAtOnce(offset, value);
    };
    const read = usb.readUint32.bind(usb);
    usb.readUint32 = (offset) => {
      if (offset === FRAME_NUMBER) this.markFrame(false);
      return read(offset);
    };
    this.every(TRANSFER_NS, () => this.ports.forEach((port) => port.dtr && this.transfer(port)));
    this.every(FRAME_NS, () => this.startFrame());
  }

  every(nanos, action) {
    const alarm = this.mcu.clock.createAlarm(() => {
      action();
      alarm.schedule(nanos);
    });
    alarm.schedule(nanos);
  }

  async enumerate() {
    this.ports = [];
    this.requests = [];
    this.asking = null;
    await this.ask(TO_DEVICE, SET_ADDRESS, 1);
    const head = await this.ask(TO_HOST, GET_DESCRIPTOR, CONFIGURATION, 0, 9);
    const all = await this.ask(TO_HOST, GET_DESCRIPTOR, CONFIGURATION, 0, head[2] | (head[3] << 8));
    let kind = 0;
    for (let at = 0; at < all.length; at += all[at]) {
      if (all[at + 1] === INTERFACE) {
        kind = all[at + 5];
        if (kind === CDC_CONTROL) {
          this.ports.push({ pty: this.ptys[this.ports.length], control: all[at + 2], dtr: false });
        }
      } else if (all[at + 1] === ENDPOINT && kind === CDC_DATA) {
        this.ports.at(-1)[all[at + 2] & TO_HOST ? "in" : "out"] = all[at + 2] & 15;
      }
    }
    this.ask(TO_DEVICE, SET_CONFIGURATION, 1);
  }

  ask(type, request, value, index = 0, length = 0) {
    const packet = Buffer.from([type, request, 0, 0, index, 0, 0, 0]);
    packet.writeUInt16LE(value, 2);
    packet.writeUInt16LE(length, 6);
    return new Promise((resolve) => this.requests.push({ packet, length, answer: [], resolve }));
  }

  takeAnswer(data) {
    const { asking } = this;
    if (asking && asking.answer.push(...data) >= asking.length) {
      this.asking = null;
      asking.resolve(asking.answer);
    }
  }

  startFrame() {
    if (this.usb.intEnable & START_OF_FRAME) this.markFrame(true);
    if (this.asking) return;
    this.asking = this.requests.shift();
    if (this.asking) {
      this.usb.sendSetupPacket(this.asking.packet);
      return;
    }
    for (const port of this.ports.filter((one) => one.dtr !== one.pty.isOpen)) {
      const on = port.pty.isOpen;
      this.ask(TO_INTERFACE, SET_LINE_STATE, on ? 3 : 0, port.control).then(() => (port.dtr = on));
    }
  }

  markFrame(started) {
    const { usb } = this;
    usb.intRaw = started ? usb.intRaw | START_OF_FRAME : usb.intRaw & ~START_OF_FRAME;
    usb.checkInterrupts();
  }

  transfer(port) {
    const { usb, mcu } = this;
    const control = mcu.usbDPRAMView.getUint32(inControl(port.in), true);
    if (control & AVAILABLE && port.pty.hasRoom) {
      const start = usb.getEndpointBufferOffset(port.in, false);
      [control, control >>> 16].forEach((buffer, index) => {
        const at = start + index * PACKET_BYTES;
        const length = buffer & AVAILABLE ? buffer & LENGTH : 0;
        port.pty.toHost.push(...mcu.usbDPRAM.subarray(at, at + length));
      });
      const taken = (AVAILABLE | FULL) * 0x10001;
      mcu.usbDPRAMView.setUint32(inControl(port.in), control & ~taken, true);
      usb.indicateBufferReady(port.in, false);
    }
    if (port.wanted && port.pty.toBoard.length) {
      usb.endpointReadDone(port.out, Uint8Array.from(port.pty.toBoard.splice(0, port.wanted)));
      port.wanted = 0;
    }
  }
}
