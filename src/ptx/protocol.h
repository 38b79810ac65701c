// What the code that we add to kernels shares with the host. The .ptx files include this too.
#pragma once

// The shadow has a byte for every four of memory: a bit for each that may be used, then one for each that
// has been written. A table gives the shadow of each 2 MiB page. The table is indexed by the low bits of the
// page's number, and the rest of that number, plus 1, is a tag in the low bits of the entry.
#define PAGE_SHIFT 21
#define TABLE_BITS 19
#define SHADOW_PAGE_BYTES 0x80000
#define TAG_SHIFT 3 // so that the bits of an entry that decide a load's alignment are 0
#define USABLE_BITS 0x0F0F0F0F
#define WRITTEN_BITS 0xF0F0F0F0

// Each rewritten unit has one constant of this layout. Until the host fills it in, every access passes.
#define STATE_NAME __gputally_state
#define STATE_TABLE 0
#define STATE_INDEX_MASK 8
#define STATE_OFFSET_MASK 12
#define STATE_LOG 16
#define STATE_WORK 24
#define STATE_UNKNOWN_PAGE 32 // the entry of a page that nothing is known of: its shadow is all zeros
#define STATE_FOREIGN_PAGE 40 // that of a page that was used, and is not ours: all ones
#define STATE_FIRST_SITE 48
#define STATE_BYTES 56

// The work area, in device memory: a hash table that counts faults, and where faulty accesses are sent.
#define SLOT_BITS 10
#define SLOT_COUNT 1024
#define WORK_COUNTS 0
#define WORK_KEYS 8192
#define WORK_ZEROS 12288
#define WORK_SINK 12544
#define WORK_SUM 12800
// Then, for each warp that the device can hold, which of its lanes wait for others, and the mask and site of
// each of those.
#define WARPS_OF_A_PROCESSOR 64
#define MOST_PROCESSORS 256
#define WORK_WAITING_LANES 0x4000
#define WORK_WAITS 0x14000
#define WORK_BYTES 0x414000

// The log, in host memory, so that it outlives a trap: the first fault of each slot, then the latest first
// uses of unknown pages, then two flags.
#define STRAY_COUNT 64
#define ENTRY_BYTES 64
#define ENTRY_ADDRESS 0
#define ENTRY_EXTENT 8
#define ENTRY_THREAD 16 // x, y and z, then the block's size in threads
#define ENTRY_BLOCK 32  // x, y and z, then the grid's width
#define ENTRY_TIME 48
#define ENTRY_KEY 56 // stored last: the site times 16, plus the fault
#define LOG_STRAYS 65536
#define LOG_HAS_NEWS 69632
#define LOG_IS_FULL 69636
#define LOG_BYTES 73728

// What a kernel reports. `address` and `extent` are the log's fields.
#define SEEN_OUTSIDE_BLOCKS 1
#define SEEN_MISALIGNED 2
#define SEEN_UNWRITTEN 3
#define SEEN_OUTSIDE_VARIABLE 4 // address: the offset; extent: the variable's size
#define SEEN_OUTSIDE_SHARED 5   // address: the offset
#define SEEN_OTHER_BARRIER 6
#define SEEN_LANE_MISSING 7 // address: the mask; extent: the lane
#define SEEN_MASKS_DIFFER 8 // address: the mask; extent: the lanes in it that have another
#define SEEN_THREAD_ENDED 9 // it came to a load that would have trapped
#define SEEN_DEADLOCK 10

// How an access is made. The low bits are its alignment less 1.
#define HOW_ALIGNMENT 0xFF
#define HOW_USES 0x100 // the value is used, so it must have been written
#define HOW_WRITES 0x200
#define HOW_GENERIC 0x400
#define HOW_SHARED 0x800
#define HOW_PARTLY 0x1000 // it is to the word round a byte or two, as for their atomic update

#define NULL_PAGE_BYTES 0x10000
#define SHARED_OFFSET_MASK 0xFFFFFF // above it is the block's rank in its cluster
#define SHARED_RESERVED_BYTES 1024  // the driver's own, from sm_80 on
