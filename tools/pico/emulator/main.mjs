// One life of a Pico, from a reset to the next. `board.py` starts it, with settings in JSON.
// At a watchdog reset it prints what the chip carries into its next life.

import fs from "node:fs";
import { createRequire } from "node:module";
import { Core } from "./core.mjs";
import { Flash } from "./flash.mjs";
import { Pty } from "./pty.mjs";
import { attachUart } from "./uart.mjs";
import { UsbHost } from "./usb.mjs";

const SLICE_NS = 1e6;
const FLASH_START = 0x10000000;
const CORE_AT_27_DEGREES = 876;
const HALF_SCALE = 2048;

const settings = JSON.parse(process.argv[2]);
const require = createRequire(`${settings.built}/`);
const mcu = new (require("rp2040js").RP2040)();
const core = new Core(mcu, require("./thumb.node"), settings.quick);
const wallMs = () => performance.timeOrigin + performance.now();
const startedMs = settings.startedMs ?? wallMs();
let paced = settings.paced;

function fault(reason) {
  console.error(`the emulated Pico has crashed at 0x${mcu.core.PC.toString(16)}: ${reason}`);
  process.exit(1);
}

/** Has `read(offset)` answer for a peripheral, wherever it returns a number. */
function override(address, read) {
  const peripheral = mcu.findPeripheral(address);
  const own = peripheral.readUint32.bind(peripheral);
  peripheral.readUint32 = (offset) => read(offset) ?? own(offset);
}

function addWhatRp2040jsLacks() {
  console.warn = () => {}; // of the second core, which it does not have
  mcu.logger = {
    debug() {},
    warn: (_part, message) => message.startsWith("Read from invalid memory") && fault(message),
    info: (_part, message) => (mcu.core.eventRegistered ||= message === "SEV"),
    error: (_part, message) => fault(message),
  };
  // The chip ignores a write to its ROM, and TinyUSB makes one. rp2040js would carry it out.
  const writeWord = mcu.writeUint32.bind(mcu);
  mcu.writeUint32 = (address, value) => address >>> 0 >= FLASH_START && writeWord(address, value);
  // The ring oscillator's random bit; "the last reset was at power-on"; BOOTSEL is not pressed.
  override(0x40060000, (offset) => (offset === 0x1c ? Math.round(Math.random()) : undefined));
  override(0x40064000, (offset) => (offset === 0x08 ? 1 << 8 : undefined));
  override(0x40018000, (offset) => (offset === 0x08 ? 1 << 17 : 0));
  // The flash chip's JEDEC id, which gives its size.
  const [SSI, DATA, READ_ID] = [0x18000000, 0x60, 0x9f];
  const ssi = mcu.findPeripheral(SSI);
  const write = ssi.writeUint32.bind(ssi);
  let answer = [];
  ssi.writeUint32 = (offset, value) => {
    if (offset === DATA && value === READ_ID) answer = [0, 0xef, 0x40, 0x15];
    write(offset, value);
  };
  override(SSI, (offset) => (offset === DATA ? (answer.shift() ?? 0) : undefined));
  mcu.adc.channelValues.fill(HALF_SCALE, 0, 4).fill(CORE_AT_27_DEGREES, 4);
}

addWhatRp2040jsLacks();
mcu.bootrom.set(new Uint32Array(new Uint8Array(fs.readFileSync(`${settings.built}/rom.bin`)).buffer));
mcu.core.reset();
mcu.core.PC = FLASH_START;

const watchdog = mcu.findPeripheral(0x40058000);
watchdog.reason = settings.reason ?? 0;
watchdog.scratchData.set(settings.scratch ?? []);
watchdog.onWatchdogTrigger = () => {
  const { reason, scratchData } = watchdog;
  const nowMs = paced ? startedMs + mcu.clock.nanos / 1e6 : wallMs();
  fs.writeSync(1, JSON.stringify({ reason, scratch: [...scratchData], startedMs: nowMs }));
  process.exit(0);
};

const flash = new Flash(mcu, settings.flash, (at, bytes) => {
  if (settings.journal) {
    const entry = { at, bytes: bytes.toString("hex"), mark: watchdog.scratchData[0] };
    fs.appendFileSync(settings.journal, `${JSON.stringify(entry)}\n`);
  }
});
mcu.onBreak = () => flash.serve() || fault("a breakpoint");

const ptys = settings.ptys.map((fd) => new Pty(fd));
attachUart(mcu, ptys[0]);
new UsbHost(mcu, ptys.slice(1));

Error.stackTraceLimit = 0; // every look at an idle pty throws
process.on("SIGUSR2", () => (paced = false));
process.stdin.on("end", () => process.exit(1)).resume(); // whoever started us is gone

// Emulated time never runs ahead of the wall clock. When it lags, it catches up in the chip's sleeps.
const nap = new Int32Array(new SharedArrayBuffer(4));
for (;;) {
  core.runUntil(mcu.clock.nanos + SLICE_NS);
  ptys.forEach((pty) => pty.exchange());
  const aheadMs = startedMs + mcu.clock.nanos / 1e6 - wallMs();
  if (paced && aheadMs > 0) Atomics.wait(nap, 0, 0, aheadMs);
  await new Promise(setImmediate);
}
