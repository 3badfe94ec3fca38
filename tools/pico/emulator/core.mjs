// The processor: rp2040js's, sharing its registers and memories with the quick core in thumb.c.

const BATCH_CYCLES = 1000; // timers and interrupts are late by at most this much
const [ROM_SIZE, FLASH_SIZE, RAM_SIZE] = [16 << 10, 2 << 20, 264 << 10];

export class Core {
  constructor(mcu, thumb, quick) {
    this.mcu = mcu;
    this.thumb = quick ? thumb : null;
    const { memory } = thumb;
    const [flagsAt, timeAt, romAt] = [64, 88, 104];
    const [flashAt, ramAt] = [romAt + ROM_SIZE, romAt + ROM_SIZE + FLASH_SIZE];
    this.flags = new Uint32Array(memory, flagsAt, 6);
    this.time = new Float64Array(memory, timeAt, 2);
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
      if (core.waiting || core.interruptsUpdated) {
        const woken = core.checkForInterrupts();
        core.waiting &&= !woken;
      }
      if (core.waiting) {
        clock.tick(Math.min(clock.nanosToNextAlarm, nanos - clock.nanos));
        continue;
      }
      let cycles = this.thumb ? this.runQuickly() : 0;
      clock.tick((cycles * 1e9) / mcu.clkSys);
      if (cycles < BATCH_CYCLES) {
        cycles = core.executeInstruction();
        clock.tick((cycles * 1e9) / mcu.clkSys);
      }
    }
  }

  runQuickly() {
    const { flags, time, mcu } = this;
    const { core } = mcu;
    const interrupts = core.pendingInterrupts & core.enabledInterrupts;
    flags[0] = +core.N;
    flags[1] = +core.Z;
    flags[2] = +core.C;
    flags[3] = +core.V;
    flags[4] = +core.PM;
    flags[5] = +(interrupts !== 0 || core.pendingPendSV || core.pendingSystick);
    time[0] = mcu.clock.nanos;
    time[1] = 1e9 / mcu.clkSys;
    const cycles = this.thumb.run(BATCH_CYCLES);
    core.N = flags[0] !== 0;
    core.Z = flags[1] !== 0;
    core.C = flags[2] !== 0;
    core.V = flags[3] !== 0;
    core.PM = flags[4] !== 0;
    return cycles;
  }
}
