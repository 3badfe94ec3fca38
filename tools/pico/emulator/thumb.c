// The common Thumb instructions, on RAM, flash and ROM, as an add-on for Node.js.
//
// rp2040js alone is about a tenth as fast as the chip, and a board that lags the gateway's clock
// is no fair test. This counts cycles as rp2040js does, and stops before anything that it leaves
// to rp2040js: exceptions, faults, rare instructions, and every peripheral but the divider and
// the reading of the timer.

#include <node_api.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { SP = 13, LR = 14, PC = 15 };
enum { ROM_SIZE = 16 << 10, FLASH_SIZE = 2 << 20, RAM_SIZE = 264 << 10 };
#define FLASH_START 0x10000000u
#define RAM_START 0x20000000u

// `core.mjs` has a view of each field.
static struct {
    uint32_t r[16];
    uint32_t n, z, c, v, masked, interrupt_waits;
    double nanos, cycle_nanos;
    uint8_t rom[ROM_SIZE], flash[FLASH_SIZE], ram[RAM_SIZE];
} chip;

enum { DIVIDEND, DIVISOR, SIGNED_DIVIDEND, SIGNED_DIVISOR, QUOTIENT, REMAINDER, STATUS };
enum { READY = 1, DIRTY = 2 };
#define CORE_NUMBER 0xd0000000u
#define DIVIDER 0xd0000060u
#define TIMER_HIGH 0x40054024u
#define TIMER_LOW 0x40054028u
static uint32_t divider[STATUS + 1];

// These two return the cycles that the access adds, or -1 for a register that is not ours.
static int read_register(uint32_t *to, uint32_t address, uint32_t cycles) {
    uint32_t index = (address - DIVIDER) / 4;
    if (address == TIMER_HIGH || address == TIMER_LOW) {
        uint64_t micros = (chip.nanos + cycles * chip.cycle_nanos) / 1000;
        *to = address == TIMER_LOW ? micros : micros >> 32;
        return 3;
    }
    if (address != CORE_NUMBER && index > STATUS) return -1;
    *to = address == CORE_NUMBER ? 0 : divider[index < QUOTIENT ? index & 1 : index];
    if (index == QUOTIENT) divider[STATUS] &= ~DIRTY;
    return 0;
}

static int write_register(uint32_t value, uint32_t address) {
    uint32_t index = (address - DIVIDER) / 4;
    if (index >= STATUS) return -1;
    divider[index < QUOTIENT ? index & 1 : index] = value;
    divider[STATUS] = READY | DIRTY;
    if (index < QUOTIENT) {
        int64_t top = divider[DIVIDEND], bottom = divider[DIVISOR];
        if (index >= SIGNED_DIVIDEND) top = (int32_t)top, bottom = (int32_t)bottom;
        divider[QUOTIENT] = bottom ? top / bottom : top < 0 ? 1 : -1;
        divider[REMAINDER] = bottom ? top % bottom : top;
    }
    return 0;
}

static inline uint8_t *writable(uint32_t address, uint32_t size) {
    uint32_t offset = address - RAM_START;
    return offset <= RAM_SIZE - size && !(address & (size - 1) & 3) ? chip.ram + offset : NULL;
}

static inline uint8_t *readable(uint32_t address, uint32_t size) {
    if (address >= RAM_START) return writable(address, size);
    if (address & (size - 1) & 3) return NULL;
    if (address - FLASH_START <= FLASH_SIZE - size) return chip.flash + (address - FLASH_START);
    return address <= ROM_SIZE - size ? chip.rom + address : NULL;
}

static inline uint32_t tested(uint32_t result) {
    chip.n = result >> 31;
    chip.z = !result;
    return result;
}

static inline uint32_t add(uint32_t x, uint32_t y, uint32_t carry) {
    uint64_t wide = (uint64_t)x + y + carry;
    uint32_t sum = (uint32_t)wide;
    chip.c = wide >> 32;
    chip.v = ((x ^ sum) & (y ^ sum)) >> 31;
    return tested(sum);
}

static inline uint32_t subtract(uint32_t x, uint32_t y) { return add(x, ~y, 1); }

// Each shift is by 32 at most.
static inline uint32_t left(uint32_t x, uint32_t by) {
    uint64_t wide = (uint64_t)x << by;
    if (by) chip.c = wide >> 32 & 1;
    return tested((uint32_t)wide);
}

static inline uint32_t right(int64_t extended, uint32_t by) {
    if (by) chip.c = extended >> (by - 1) & 1;
    return tested((uint32_t)(extended >> by));
}

static inline bool load(uint32_t *to, uint32_t address, uint32_t size, bool is_signed) {
    uint8_t *from = readable(address, size);
    if (!from) return false;
    uint32_t value = 0, spare = 32 - 8 * size;
    memcpy(&value, from, size);
    *to = is_signed ? (uint32_t)((int32_t)(value << spare) >> spare) : value;
    return true;
}

static inline bool store(uint32_t value, uint32_t address, uint32_t size) {
    uint8_t *to = writable(address, size);
    if (to) memcpy(to, &value, size);
    return to;
}

static inline bool holds(uint32_t condition) {
    switch (condition >> 1) {
    case 0: return chip.z ^ (condition & 1);
    case 1: return chip.c ^ (condition & 1);
    case 2: return chip.n ^ (condition & 1);
    case 3: return chip.v ^ (condition & 1);
    case 4: return (chip.c && !chip.z) ^ (condition & 1);
    case 5: return (chip.n == chip.v) ^ (condition & 1);
    default: return (chip.n == chip.v && !chip.z) ^ (condition & 1);
    }
}

// The sixteen operations between two low registers. False for a shift by more than 31.
static inline bool calculate(uint32_t operation, uint32_t *d, uint32_t y) {
    uint32_t x = *d, by = y & 255;
    if (by > 31 && (1 << operation & 0x9c)) return false;
    switch (operation) {
    case 0: *d = tested(x & y); break;
    case 1: *d = tested(x ^ y); break;
    case 2: *d = left(x, by); break;
    case 3: *d = right(x, by); break;
    case 4: *d = right((int32_t)x, by); break;
    case 5: *d = add(x, y, chip.c); break;
    case 6: *d = add(x, ~y, chip.c); break;
    case 7: *d = right((int64_t)((uint64_t)x << 32 | x), by); break;
    case 8: tested(x & y); break;
    case 9: *d = subtract(0, y); break;
    case 10: subtract(x, y); break;
    case 11: add(x, y, 0); break;
    case 12: *d = tested(x | y); break;
    case 13: *d = tested(x * y); break;
    case 14: *d = tested(x & ~y); break;
    default: *d = tested(~y);
    }
    return true;
}

// Moves the registers in `mask` to or from the words at `address`. Returns their count, or -1.
static inline int transfer(uint32_t mask, uint32_t address, bool loading) {
    int count = 0;
    if (!writable(address, 4) || !writable(address + 32, 4)) return -1;
    uint8_t *memory = chip.ram + (address - RAM_START);
    for (; mask; mask &= mask - 1, memory += 4, count++) {
        uint32_t *reg = chip.r + __builtin_ctz(mask);
        loading ? memcpy(reg, memory, 4) : memcpy(memory, reg, 4);
    }
    return count;
}

#define LEAVE_UNLESS(handled) if (!(handled)) goto leave
#define ACCESS(handled) LEAVE_UNLESS(handled); cycles++; break
#define WORD(in_memory, in_register) \
    LEAVE_UNLESS((count = (in_memory) ? 1 : (in_register)) >= 0); cycles += count; break

// Runs for about `limit` cycles, and returns how many it took.
static uint32_t run(uint32_t limit) {
    uint32_t *r = chip.r, pc = r[PC] & ~1u, cycles = 0;
    uint32_t region = 1;  // where the code is: no address has this one
    const uint8_t *code = NULL;
    for (; cycles < limit; cycles++) {
        if ((pc & ~0xfffu) != region) {
            region = pc & ~0xfffu;
            LEAVE_UNLESS(code = readable(region, 4));
        }
        uint16_t halfword;
        memcpy(&halfword, code + (pc & 0xfff), 2);
        uint32_t op = halfword;
        uint32_t *d = r + (op & 7), *upper = r + (op >> 8 & 7), source = r[op >> 3 & 7];
        uint32_t five = op >> 6 & 31, eight = op & 255, next = pc + 2, x;
        int count;
        switch (op >> 11) {
        case 0: *d = left(source, five); break;
        case 1: *d = right(source, five ? five : 32); break;
        case 2: *d = right((int32_t)source, five ? five : 32); break;
        case 3:
            x = op & 0x400 ? five & 7 : r[five & 7];
            *d = op & 0x200 ? subtract(source, x) : add(source, x, 0);
            break;
        case 4: *upper = tested(eight); break;
        case 5: subtract(*upper, eight); break;
        case 6: *upper = add(*upper, eight, 0); break;
        case 7: *upper = subtract(*upper, eight); break;
        case 8: {
            if (!(op & 0x400)) {
                LEAVE_UNLESS(calculate(five & 15, d, source));
                break;
            }
            uint32_t to = (op & 7) | (op >> 4 & 8), from = op >> 3 & 15, kind = op >> 8 & 3;
            LEAVE_UNLESS(from != PC);
            x = r[from];
            if (kind == 3 || (kind == 2 && to == PC)) {  // BX, BLX, and a move to PC
                LEAVE_UNLESS(x >> 28 != 15);  // the return from an exception
                if (kind == 3 && op & 0x80) r[LR] = next | 1;
                next = x & ~1u;
                cycles++;
                break;
            }
            LEAVE_UNLESS(to != PC);
            if (kind == 1) subtract(r[to], x);
            else r[to] = (kind ? x : r[to] + x) & (to == SP ? ~3u : ~0u);
            break;
        }
        case 9: ACCESS(load(upper, ((pc + 4) & ~3u) + 4 * eight, 4, false));
        case 10:
        case 11:
            x = source + r[five & 7];
            switch (op >> 9 & 7) {
            case 0: WORD(store(*d, x, 4), write_register(*d, x));
            case 1: ACCESS(store(*d, x, 2));
            case 2: ACCESS(store(*d, x, 1));
            case 3: ACCESS(load(d, x, 1, true));
            case 4: WORD(load(d, x, 4, false), read_register(d, x, cycles));
            case 5: ACCESS(load(d, x, 2, false));
            case 6: ACCESS(load(d, x, 1, false));
            default: ACCESS(load(d, x, 2, true));
            }
            break;
        case 12: x = source + 4 * five; WORD(store(*d, x, 4), write_register(*d, x));
        case 13: x = source + 4 * five; WORD(load(d, x, 4, false), read_register(d, x, cycles));
        case 14: ACCESS(store(*d, source + five, 1));
        case 15: ACCESS(load(d, source + five, 1, false));
        case 16: ACCESS(store(*d, source + 2 * five, 2));
        case 17: ACCESS(load(d, source + 2 * five, 2, false));
        case 18: ACCESS(store(*upper, r[SP] + 4 * eight, 4));
        case 19: ACCESS(load(upper, r[SP] + 4 * eight, 4, false));
        case 20: *upper = ((pc + 4) & ~3u) + 4 * eight; break;
        case 21: *upper = r[SP] + 4 * eight; break;
        case 22:
            if (op >> 8 == 0xb0) {
                r[SP] += (op & 0x80 ? -4 : 4) * (op & 127);
            } else if (op >> 8 == 0xb2) {  // the four extensions
                x = op & 0x40 ? 24 : 16;
                *d = op & 0x80 ? source << x >> x : (uint32_t)((int32_t)(source << x) >> x);
            } else if (op == 0xb672) {  // CPSID
                chip.masked = 1;
            } else {  // PUSH
                LEAVE_UNLESS(op >> 9 == 0x5a);
                x = r[SP] - 4 * __builtin_popcount(op & 0x1ff);
                LEAVE_UNLESS((count = transfer(eight | (op & 0x100) << 6, x, false)) >= 0);
                r[SP] = x;
                cycles += count - (op >> 8 & 1);
            }
            break;
        case 23:
            if (op >> 6 == 0x2e8) {  // REV
                *d = __builtin_bswap32(source);
                break;
            }
            LEAVE_UNLESS(op >> 9 == 0x5e);  // POP
            x = next;
            if (op & 0x100) {
                LEAVE_UNLESS(load(&x, r[SP] + 4 * __builtin_popcount(eight), 4, false));
                LEAVE_UNLESS(x >> 28 != 15);
            }
            LEAVE_UNLESS((count = transfer(eight, r[SP], true)) >= 0);
            r[SP] += 4 * (count + (op >> 8 & 1));
            cycles += count + (op >> 7 & 2);
            next = x & ~1u;
            break;
        case 24:
        case 25:
            x = *upper;
            LEAVE_UNLESS((count = transfer(eight, x, op & 0x800)) >= 0);
            if (!(eight >> (op >> 8 & 7) & 1)) *upper = x + 4 * count;
            cycles += count;
            break;
        case 26:
        case 27:
            LEAVE_UNLESS((op >> 8 & 15) < 14);
            if (holds(op >> 8 & 15)) {
                next += 2 + 2 * (int8_t)eight;
                cycles++;
            }
            break;
        case 28:
            next += 2 + ((int32_t)(op << 21) >> 20);
            cycles++;
            break;
        case 30:  // two halfwords
            LEAVE_UNLESS(load(&x, next, 2, false));
            next += 2;
            if (x >> 11 == 31) {  // BL, within 4 MB
                r[LR] = next | 1;
                next += ((int32_t)(op << 21) >> 9) + 2 * (x & 0x7ff);
            } else if (op == 0xf3ef && (x & 0xf0ff) == 0x8010) {  // MRS of PRIMASK
                r[x >> 8 & 15] = chip.masked;
            } else if (op >> 4 == 0xf38 && x == 0x8810) {  // MSR of PRIMASK
                LEAVE_UNLESS(!chip.interrupt_waits);
                chip.masked = r[op & 15] & 1;
            } else {
                LEAVE_UNLESS(op == 0xf3bf);  // a barrier
            }
            cycles += 2;
            break;
        default: goto leave;
        }
        pc = next;
    }
leave:
    r[PC] = pc;
    return cycles;
}

static napi_value run_from_js(napi_env env, napi_callback_info info) {
    size_t count = 1;
    napi_value value;
    uint32_t limit = 0;
    napi_get_cb_info(env, info, &count, &value, NULL, NULL);
    napi_get_value_uint32(env, value, &limit);
    napi_create_uint32(env, run(limit), &value);
    return value;
}

NAPI_MODULE_INIT() {
    napi_value value;
    napi_create_external_arraybuffer(env, &chip, sizeof chip, NULL, NULL, &value);
    napi_set_named_property(env, exports, "memory", value);
    napi_create_function(env, "run", NAPI_AUTO_LENGTH, run_from_js, NULL, &value);
    napi_set_named_property(env, exports, "run", value);
    return exports;
}
