// The processor: rp2040js's, sharing its registers and memories with the quick core in thumb.c.

const BATCH_CYCLES = 1000; // timers and interrupts are late by at most this much
const [ROM_SIZE, FLASH_SIZE, RAM_SIZE] = [16 << 10, 2 << 20, 264 << 10];

export class Core {
  constructor(mcu, thumb, quick) {
    this.mcu = mcu;
    this.thumb = quick ? thumb : null;
    const { memory } = thumb;
    const [flagsAt, romAt] = [64, 80];
    const [flashAt, ramAt] = [romAt + ROM_SIZE, romAt + ROM_SIZE + FLASH_SIZE];
    this.flags = new Uint32Array(memory, flagsAt, 4);
    mcu.core.registers = new Uint32Array(memory, 0, 16);
    mcu.bootrom = new Uint32Array(memory, romAt, ROM_SIZE / 4);
    mcu.flash = new Uint8Array(memory, flashAt, FLASH_SIZE);
    mcu.flashView = new DataView(memory, flashAt, FLASH_SIZE);
    mcu.sram = new Uint8Array(memory, ramAt, RAM_SIZE);
    mcu.sramView = new DataView(memory, ramAt, RAM_SIZE);
    // A masked interrupt ends a sleep, but is not taken. rp2040js would take it, or sleep through it.
    const { core } = mcu;
    const takeInterrupt = core.checkForInterrupts.bind(core);
    core.checkForInterrupts = () =>
      core.waiting && core.PM
        ? (core.pendingInterrupts & core.enabledInterrupts) !== 0
        : takeInterrupt();
  }

  runUntil(nanos) {
    const { mcu } = this;
    const { clock, core } = mcu;
    while (clock.nanos < nanos) {
      if (core.waiting && core.checkForInterrupts()) {
        core.waiting = false;
      } else if (core.waiting) {
        clock.tick(Math.min(clock.nanosToNextAlarm, nanos - clock.nanos));
        continue;
      }
      if (this.thumb && !core.interruptsUpdated) {
        clock.tick((this.runQuickly() * 1e9) / mcu.clkSys);
      }
      clock.tick((core.executeInstruction() * 1e9) / mcu.clkSys);
    }
  }

  runQuickly() {
    const { flags } = this;
    const { core } = this.mcu;
    flags[0] = +core.N;
    flags[1] = +core.Z;
    flags[2] = +core.C;
    flags[3] = +core.V;
    const cycles = this.thumb.run(BATCH_CYCLES);
    core.N = flags[0] !== 0;
    core.Z = flags[1] !== 0;
    core.C = flags[2] !== 0;
    core.V = flags[3] !== 0;
    return cycles;
  }
}
