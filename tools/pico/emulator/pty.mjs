// The master side of a pseudo-terminal, with a queue each way.

import fs from "node:fs";

const QUEUE_BYTES = 4096;

export class Pty {
  constructor(fd) {
    this.fd = fd;
    this.isOpen = false; // by a program, at the other side
    this.toBoard = [];
    this.toHost = [];
    this.chunk = Buffer.alloc(QUEUE_BYTES);
  }

  get hasRoom() {
    return this.toHost.length < QUEUE_BYTES;
  }

  exchange() {
    if (this.toBoard.length < QUEUE_BYTES) {
      const count = this.attempt(() => fs.readSync(this.fd, this.chunk));
      this.toBoard.push(...this.chunk.subarray(0, count));
    }
    if (!this.isOpen) {
      this.toHost = [];
    } else if (this.toHost.length) {
      const count = this.attempt(() => fs.writeSync(this.fd, Buffer.from(this.toHost)));
      this.toHost.splice(0, count);
    }
  }

  /** A master gives EIO while nobody has the port open, and EAGAIN while it would block. */
  attempt(transfer) {
    try {
      const count = transfer();
      this.isOpen = true;
      return count;
    } catch (error) {
      this.isOpen = error.code === "EAGAIN";
      return 0;
    }
  }
}
