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
#define STATE_WINDOW_SHIFT 52 // 32 until then
#define STATE_WINDOWS 56
#define STATE_SUMMARY 64       // its address. It does not cross a multiple of 4 GiB.
#define STATE_SUMMARY_FIRST 72 // the number of the region that its first byte describes
#define STATE_SUMMARY_COUNT 76 // how many bytes it has; 0 if there is none
// Tracing (footprint_protocol.h) changes the table, the window shift and the summary's count. Helpers go by
// the true table, and the second one lies right after that.
#define STATE_TRUE_TABLE 80
#define STATE_TRUE_SUMMARY_COUNT 88
#define STATE_WORDS 12
#define SECOND_TABLE_OFFSET (8 << TABLE_BITS)

// The summary spares machine code most of its looks at the shadow. Memory is divided into regions, and each
// has a byte that speaks of that region and the next together, so that it covers an offset from a pointer
// too. It may say less than the shadow does, but never more.
#define REGION_SHIFT 16
#define SUMMARY_UNKNOWN 0
#define SUMMARY_USABLE 1  // all bytes are usable, and their pages are in the table
#define SUMMARY_WRITTEN 2 // they are written as well

// What the host asks of the kernel that raises the summary. It asks about several blocks at once.
#define MOST_SUMMARY_SURVEYS 32
#define SUMMARY_SURVEY_BYTES 8
#define ALL_SUMMARY_SURVEYS_BYTES 256
#define SUMMARY_SURVEY_INDEX 0
#define SUMMARY_SURVEY_FIRST_THREAD_BLOCK 4

// A window says what may be reached through one value of a pointer, its key. A hash of that gives its slot
// in a table. Each pair of words is read and written at once; the rest is whole while the key stays the same.
#define WINDOW_BITS 16
#define WINDOW_HASH_LOW 0x9E4F1BBD
#define WINDOW_HASH_HIGH 0x85EBCA6B
#define WINDOW_BYTES 64
#define WINDOW_KEY 0
#define WINDOW_READY_END 8 // from the key up to here, all bytes are usable and written
#define WINDOW_START 16    // with the end, its bounds. If it is past the end, the memory was freed.
#define WINDOW_END 24
#define WINDOW_SERIAL 32
#define WINDOW_IS_LASTING 40  // it holds for any kernel, not only one that was given the key as an argument
#define WINDOW_WRITTEN_END 48 // as the ready end, but not cut off at a suballocation's end
#define WINDOW_SURVEY 56      // a survey's ticket, then the inverse of how many steps it found written
#define WINDOW_BUSY 0x7FFFFFFFFFFFFFFF // the key while it is being changed
#define SURVEY_STEP_BYTES 64

// What the host asks of a window. It asks for several at once.
#define CHANGE_BYTES 80
#define MOST_CHANGES 8
#define ALL_CHANGES_BYTES 640
#define CHANGE_WINDOW 0
#define CHANGE_KEY 8
#define CHANGE_WRITTEN_END 16 // as far as the host knows
#define CHANGE_LIMIT 24       // of the ready end
#define CHANGE_START 32
#define CHANGE_END 40
#define CHANGE_SERIAL 48      // 0 closes the window
#define CHANGE_BLOCK_START 56 // the allocation's start, whose own window may know more
#define CHANGE_BLOCK_WINDOW 64
#define CHANGE_TICKET 72 // 32 bits; 0 if there has been no survey
#define CHANGE_IS_LASTING 76
// In place of the allocation's start: its memory may become unwritten again, so what windows knew is void.
#define CHANGE_LEARNS_NOTHING -1

// What the host asks of the shadow of a pool's memory. It asks for several updates at once, which do not
// overlap.
#define UPDATE_BYTES 32
#define MOST_UPDATES 32
#define ALL_UPDATES_BYTES 1024
#define UPDATE_START 0
#define UPDATE_USABLE_END 8
#define UPDATE_END 16
#define UPDATE_KIND 24
#define UPDATE_FIRST_THREAD_BLOCK 28 // of those that make it: one for each piece that it has bytes in
#define UPDATE_PIECE_BYTES 0x10000   // a piece is a region of the summary
// The first two kinds set whole words: bytes below the usable end become usable, and the rest free.
#define UPDATE_UNWRITTEN 0
#define UPDATE_WRITTEN 1
#define UPDATE_MARK 2   // the bytes become usable and written, and the others in their words stay as they are
#define UPDATE_WINDOW 3 // the start is a window, through which no bytes are ready any more
// The shadow of a pool's free memory, and of the gap after a tensor. An access there is reported and then
// made.
#define POOLS_FREE_WORD 0xA0A0A0A0

// An operand of a library's call, which operands.h explains. The host passes several at once.
#define OPERAND_BYTES 104
#define MOST_OPERANDS 8
#define ALL_OPERANDS_BYTES 832
#define OPERAND_START 0
#define OPERAND_COLUMN_BYTES 8
#define OPERAND_COLUMNS 16
#define OPERAND_PITCH 24
#define OPERAND_SLOPE 32
#define OPERAND_TOP 40
#define OPERAND_BOTTOM 48
#define OPERAND_BATCHES 56
#define OPERAND_BATCH_STRIDE 64
#define OPERAND_FACTOR 72
#define OPERAND_FACTOR_BYTES 80
#define OPERAND_FACTOR_PART_BYTES 84
#define OPERAND_ELEMENT_BYTES 88
#define OPERAND_HOW 92
#define OPERAND_SITE 96
#define OPERAND_PIECE_BYTES 64 // what one thread takes at a time
#define OPERAND_MUST_BE_USABLE 1
#define OPERAND_MUST_BE_WRITTEN 2
#define OPERAND_IS_MARKED 4
#define OPERAND_IS_POINTER_ARRAY 8 // its start and its stride lead to a pointer to each matrix

// The work area, in device memory: a hash table that counts faults, and where faulty accesses are sent.
#define SLOT_BITS 10
#define SLOT_COUNT 1024
#define WORK_COUNTS 0
#define WORK_KEYS 8192
#define WORK_ZEROS 12288
#define WORK_SINK 12544
#define WORK_SUM 12800
#define WORK_HEAP                                                                                            \
  0x3400 // the address of the heap's records, then how many there are; both 0 until it is used
#define WORK_AWAITED 0x3600 // a bit for each hash of a key whose entry has waited for the host's receipt
#define AWAITED_BITS 12
#define WORK_ANSWERS 0x3800 // for each question: 1 plus its site, times ANSWERS_OF_A_SITE, plus its answer
// Then, for each warp that the device can hold, which of its lanes wait for others, and the mask and site of
// each of those.
#define WARPS_OF_A_PROCESSOR 64
#define MOST_PROCESSORS 256
#define WORK_WAITING_LANES 0x4000
#define WORK_WAITS 0x14000
#define WORK_WINDOWS 0x414000
// Two tables for tags. An origin is a load's unwritten address, then its key. An entry for a word of shared
// memory is its key, its value and its tag.
#define TAG_ENTRY_BYTES 16
#define ORIGIN_BITS 14
#define SHARED_TAG_COUNT 0x8000
#define WORK_ORIGINS 0x814000
#define WORK_SHARED_TAGS 0x854000
// Then a ring of traces, each of which says which thread logged a fault, and how many there have ever been.
#define WORK_TRACES 0x8D4000
#define WORK_TRACE_COUNT 0x8DC000
// A graph's launches all have the same grid numbers. So for each thread block, by a hash, this has twice the
// generation of its tags in shared memory, plus 1 once it has ended.
#define GENERATION_COUNT 0x4000
#define WORK_GENERATIONS 0x8DD000
#define TRACE_COUNT 1024
#define TRACE_BYTES 32
#define TRACE_THREAD 0
#define TRACE_NUMBER 16 // then the fault's slot
#define WORK_SPANS 0x8ED000
// footprint_protocol.h explains these.
#define WORK_SLOW_COUNTS 0x8F5000
#define WORK_FOOTPRINT_INDEX 0x8FD000
#define WORK_FOOTPRINTS 0x900000
#define WORK_BYTES 0xA80000

// For each slot of the log that has an access outside a window: the lowest and the highest address that the
// same launch reached there through that window, and a hash of that launch and window. Those two are signed
// counts of steps from the logged address, since the oldest targets have no minimum of 64 bits.
#define SPAN_BYTES 32
#define SPAN_STEP_SHIFT 4
#define SPAN_FIRST 0
#define SPAN_LOWEST 8
#define SPAN_HIGHEST 12
#define SPAN_OWNER 16

// The log is in host memory, so that it outlives a trap. It holds the first fault of each slot, then the
// latest strays, then two flags. A stray is the first access to a page that the shadow knows nothing of. It
// is no fault by itself, but is blamed if the kernel then traps.
#define STRAY_COUNT 64
#define ENTRY_BYTES 64
#define ENTRY_ADDRESS 0
#define ENTRY_EXTENT 8
#define ENTRY_THREAD 16 // x, y and z, then the block's size in threads
#define ENTRY_BLOCK 32  // x, y and z, then the grid's width
#define ENTRY_TIME 48
#define ENTRY_KEY 56       // stored last: the site times 16, plus the fault
#define ENTRY_EARLY_KEY 60 // the same, without the wait for the rest, in which another thread may trap
#define LOG_STRAYS 65536
#define LOG_HAS_NEWS 69632
#define LOG_IS_FULL 69636
#define LOG_CALLERS 0x12000 // for each slot: a count, and the sites of the calls that led to its first fault
#define MOST_CALLERS 15
#define CALLERS_BYTES 64
#define LOG_TENSORS 0x22000       // the table below, which stays when the log is emptied
#define LOG_UPDATE_TIMES 0x122000 // when the device came to each batch of updates; it stays too
#define UPDATE_TIME_COUNT 0x10000
#define LOG_FOOTPRINTS 0x1A2000 // footprint_protocol.h; they stay too
#define LOG_BYTES 0x322000

// A kernel that waits for the host's receipt or answer reads the log at most this often, which takes about a
// second. It does not go by a clock, since that runs on while other processes have the GPU.
#define HOST_WAIT_TRIES 0x80000

// A question asks whether an address is anybody's. A site has the one at its number's remainder, unless
// another site took that first.
#define LOG_QUESTIONS 0x11400
#define QUESTION_COUNT 128
#define QUESTION_BYTES 16
#define QUESTION_ADDRESS 0
#define QUESTION_ANSWER 8
#define ANSWER_MAY_BE_VALID 1
#define ANSWER_WILD 2
#define ANSWERS_OF_A_SITE 4

// Each page of the device's heap has a record: its shadow, then a word for each word of that, which is 1 plus
// the size of the live block that starts there. After the records comes the number of each one's page.
#define HEAP_PAGE_RECORD_BYTES 0x100000
#define HEAP_SIZES SHADOW_PAGE_BYTES
#define HEAP_STEP_BYTES 16 // malloc's alignment, which is what one word of the shadow describes
#define HEAP_FREED_WORD WRITTEN_BITS
#define LOG_HEAP_IS_UNSURE 0x11C00 // once this is set, nothing is reported about the heap

// The extent of an OUTSIDE_BLOCK entry is one of these, or for a wild access its window's serial number.
#define HEAP_ELSEWHERE 0
#define HEAP_OUTSIDE_BLOCKS 1
#define HEAP_IN_FREED_BLOCK 2
#define HEAP_NOT_A_BLOCK 3 // this and the next are calls of free
#define HEAP_FREED_AGAIN 4
#define HEAP_UNSURE 5 // it is never logged

// What the host knows of each tensor map that the program has encoded. A map is opaque, so it is found by a
// hash of its bytes. An entry never changes once it has its hash.
#define TENSOR_MAP_BYTES 128
#define TENSOR_HASH_FACTOR 0x9E3779B97F4A7C15
#define TENSOR_SLOT_BITS 13
#define TENSOR_MOST_PROBES 32
#define TENSOR_ENTRY_BYTES 128
#define TENSOR_HASH 0
#define TENSOR_BOX_BYTES 8 // in shared memory
#define TENSOR_BASE 16
#define TENSOR_LAST_BYTE 24  // its address, or 0 unless the tensor lay in one allocation when it was encoded
#define TENSOR_DIMENSIONS 32 // for each of five: its stride in bytes, its last index, and the box's length
#define TENSOR_DIMENSION_BYTES 16

// A fault's code is the low part of its key. format/faults.def lists the codes, as FAULT_CODE_ constants for
// C (format/kernel_fault.h) and as macros of the same names for the .ptx files, which the build makes.
#define CODES_OF_A_SITE 16

// Shared memory is filled with this when a kernel starts, so that a load of it shows that nothing was stored.
#define POISON_WORD 0xA7A7A7A7
// Each thread keeps a note on the poison. It starts as this, becomes 0 once the thread has stored that value,
// and is 1 plus the site once the thread has loaded it.
#define POISON_NOT_MET 0x80000000
#define POISON_IS_UNSURE 0x40000000 // is added for a site with HOW_UNSURE, so that the others come first

// A register's tag (ptx/tags.h) is 0 for a written value. Otherwise it has these flags, then 1 plus the site
// of the load, then a hash of the address, by which that is found among the origins.
#define TAG_IS_COPY 0xC0000000  // it is as it was loaded. With the upper bit alone, it was masked or shifted.
#define TAG_IS_WHOLE 0x40000000 // the lower of those bits. With neither, it was computed.
#define TAG_IS_POISON 0x20000000 // the load was from shared memory
#define TAG_SITE_SHIFT 9
#define TAG_SITE_MASK 0xFFFFF
// A thread's verdict is a tag. With this bit the value has mattered, and without it, it could not be
// followed.
#define VERDICT_IS_SURE 0x80000000

// How an access is made. The low bits are its alignment less 1.
#define HOW_ALIGNMENT 0xFF
#define HOW_USES 0x100 // the value is used, so it must have been written
#define HOW_WRITES 0x200
#define HOW_GENERIC 0x400
#define HOW_SHARED 0x800
#define HOW_PARTLY 0x1000 // it is to the word round a byte or two, as for their atomic update
#define HOW_LOCAL 0x2000
#define HOW_FROM_ARGUMENT 0x4000 // its pointer is one of the kernel's arguments
#define HOW_FOLLOWED 0x8000      // an unwritten value is not reported here, but gets a tag or has one
#define HOW_UNSURE 0x10000       // an unwritten value may matter, but cannot be followed to find out
#define HOW_IF_STALE 0x20000 // only some of its bytes are unwritten, which is a fault only if they are stale
#define HOW_WIDENED 0x40000  // the compiler has added bytes to the load that the program does not use
#define HOW_MAY_BE_POISON 0x80000 // machine code looks for unwritten shared memory here
#define HOW_CONSTANT 0x100000
#define HOW_IN_ARGUMENT 0x200000       // it is to the bytes of an argument that is passed by value
#define HOW_MATRIX 0x400000            // it is to a piece of a matrix's row
#define HOW_BULK 0x800000              // it is to the first or the last byte of a bulk copy
#define HOW_TENSOR 0x1000000           // likewise, of the copy of a tensor's box
#define HOW_SHARED_FROM_ZERO 0x2000000 // the program's shared memory ends at its size, with nothing reserved

#define NO_EXTENT -1              // in place of a variable's size, this asks a helper to test the shadow
#define HOW_HEAP_CALL 0x4000000   // it is no access, but a call of malloc or free
#define HOW_HEAP_UNSEEN 0x8000000 // likewise a use of the heap that is not followed

#define NULL_PAGE_BYTES 0x10000
#define SHARED_OFFSET_MASK 0xFFFFFF // above it is the block's rank in its cluster
// The driver reserves this much shared memory: before the program's from sm_90 on, and after it from sm_80 to
// sm_89, where only code that asks for its place can rightly use it.
#define SHARED_RESERVED_BYTES 1024
