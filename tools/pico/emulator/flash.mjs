// The flash chip, kept in a file. The boot ROM's routines for it become breakpoints.

import fs from "node:fs";

// A W25Q16's typical times.
const ERASE_NS_A_BYTE = 45e6 / 4096;
const PROGRAM_NS_A_BYTE = 4e5 / 256;
const BREAKPOINT = 0xbe00;
const FUNCTION_TABLE = 0x14;

export class Flash {
  /** `onChange(at, bytes)` sees each erase and each write. */
  constructor(mcu, path, onChange) {
    this.mcu = mcu;
    this.onChange = onChange;
    this.file = fs.openSync(path, "r+");
    fs.readSync(this.file, mcu.flash);
    this.routines = new Map();
    const byName = { RE: () => this.erase(), RP: () => this.program() };
    for (const name of ["IF", "EX", "FC", "CX"]) {
      byName[name] = () => {}; // these only switch the bus's mode
    }
    const rom = Buffer.from(mcu.bootrom.buffer, mcu.bootrom.byteOffset, mcu.bootrom.byteLength);
    for (let at = rom.readUInt16LE(FUNCTION_TABLE); rom.readUInt16LE(at); at += 4) {
      const routine = byName[rom.toString("latin1", at, at + 2)];
      if (routine) {
        const address = rom.readUInt16LE(at + 2) & ~1;
        this.routines.set(address, routine);
        rom.writeUInt16LE(BREAKPOINT, address);
      }
    }
  }

  /** Does the work of the routine that the processor has stopped in. False if it is in none. */
  serve() {
    const { core } = this.mcu;
    const routine = this.routines.get(core.PC - 2);
    if (routine) {
      routine();
      core.PC = core.LR & ~1;
    }
    return Boolean(routine);
  }

  erase() {
    const [at, count] = this.mcu.core.registers;
    this.change(at, Buffer.alloc(count, 0xff), ERASE_NS_A_BYTE);
  }

  program() {
    const { mcu } = this;
    const [at, source, count] = mcu.core.registers;
    const after = Buffer.from(mcu.flash.subarray(at, at + count));
    for (let index = 0; index < count; index++) {
      after[index] &= mcu.readUint8(source + index); // writing can only clear bits
    }
    this.change(at, after, PROGRAM_NS_A_BYTE);
  }

  change(at, after, nanosAByte) {
    this.onChange(at, after);
    this.mcu.flash.set(after, at);
    fs.writeSync(this.file, after, 0, after.length, at);
    this.mcu.clock.tick(after.length * nanosAByte);
  }
}
