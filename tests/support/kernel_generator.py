"""Writes small CUDA kernels from a seed, each either correct or with one planted fault.

A kernel is a few stages: walks over global memory, shared tiles, local arrays and barriers. Every stage has memory
of its own, and adds what it reads to a sum that the kernel stores. Sizes are arguments, so that the compiler cannot
see a fault, and are tight, so that a correct stage comes within a byte of one.

usage: kernel_generator.py PROGRAM_NUMBER    prints that program
"""

import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path

SEED = int(os.environ.get("KERNEL_SEED", "1"))
PROGRAMS, KERNELS_IN_A_PROGRAM = 10, 100
PRELUDE = Path(__file__).parent.parent / "programs/generated_kernels.h"
MARK = " // the fault"


@dataclass(frozen=True)
class Element:
    name: str
    lane: str
    lane_bytes: int
    lanes: int = 1

    @property
    def size(self):
        return self.lane_bytes * self.lanes

    def parts(self, place):
        return [place] if self.lanes == 1 else [f"{place}.{field}" for field in "xyzw"[: self.lanes]]

    def store(self, place, number):
        values = ", ".join(f"({self.lane})({number} + {lane})" for lane in range(self.lanes))
        return f"{place} = {values};" if self.lanes == 1 else f"{place} = {self.name}{{{values}}};"

    def load(self, place):
        return f"sum += {' + '.join(f'(float){part}' for part in self.parts(place))};"


ATOMIC = [
    Element(name, name, size)
    for name, size in (("int", 4), ("unsigned", 4), ("float", 4), ("unsigned long long", 8), ("double", 8))
]
SCALARS = [Element("unsigned char", "unsigned char", 1), Element("short", "short", 2), *ATOMIC]
ELEMENTS = [
    *SCALARS,
    Element("uchar4", "unsigned char", 1, 4),
    Element("short2", "short", 2, 2),
    Element("float2", "float", 4, 2),
    Element("float3", "float", 4, 3),
    Element("float4", "float", 4, 4),
    Element("int4", "int", 4, 4),
    Element("double2", "double", 8, 2),
]

# Each visits every i from 0 to n - 1 once. `I` is the index's type, and `@` the access.
LOOPS = {
    "guard": "I i = id;\nif (i < n) {\n@\n}",
    "grid-stride": "for (I i = id; i < n; i += threads) {\n@\n}",
    "not unrolled": "#pragma unroll 1\nfor (I i = id; i < n; i += threads) {\n@\n}",
    "unrolled": "#pragma unroll 4\nfor (I i = id; i < n; i += threads) {\n@\n}",
    "guarded fours": "#pragma unroll\nfor (int j = 0; j < 4; j++) {\nI i = id * 4 + j;\nif (i >= n) continue;\n@\n}",
    "whole fours": "if (id < n / 4) {\n#pragma unroll\nfor (int j = 0; j < 4; j++) {\nI i = id * 4 + j;\n@\n}\n}",
    "downwards": "for (int i = (int)n - 1 - id; i >= 0; i -= threads) {\n@\n}",
    "rows": "for (I row = blockIdx.x; row < 4; row += gridDim.x) {\n"
    "for (I column = threadIdx.x; column < n / 4; column += blockDim.x) {\nI i = row * (n / 4) + column;\n@\n}\n}",
    "one thread": "if (id == threads - 1) {\nfor (I i = 0; i < n; i++) {\n@\n}\n}",
    "left early": "for (I i = id; i < 1000000; i += threads) {\nif (i >= n) break;\n@\n}",
    "rounded up": "for (I i = id; i < n + 300; i += threads) {\nif (i < n) {\n@\n}\n}",
    "wrapping": "for (I j = id; j < n; j += threads) {\nI i = (j + 5) % n;\n@\n}",
    "gather": "for (I j = id; j < n; j += threads) {\nI i = ORDER[j];\n@\n}",
    "pointer-bumping": "for (auto *q = START + id, *end = START + n; q < end; q += threads) {\n@\n}",
}
# How a walk comes by its pointer. In the first three, it stems from one pointer parameter.
FROM_ONE_PARAMETER = ["parameter", "interior", "shifted in the kernel"]
ORIGINS = [
    *FROM_ONE_PARAMETER,
    *("one-based", "end", "range", "structure", "table", "integer"),
    *("chosen", "chosen by each thread", "swapped", "difference"),
]


class Kernel:
    """`fault` is a key of FAULTS or None. `text` has the kernel, its functions, and `run_NAME` to launch it."""

    def __init__(self, number, fault, is_debug):
        self.name, self.fault, self.is_debug = f"k{number:03}", fault, is_debug
        self.severity = "error"  # of the finding that its fault must give
        self.random = random.Random(f"{SEED} {number}")
        self.block, self.grid = self.pick(32, 48, 64, 96, 128, 256), self.pick(1, 1, 2, 3, 5)
        self.dynamic_bytes = 0
        self.functions, self.parameters, self.arguments, self.host, self.traits = [], [], [], [], []
        self.text = self.write(self.stages())

    def pick(self, *choices):
        return self.random.choice(choices)

    def argument(self, declared, value):
        """Adds a parameter, and returns its name."""
        name = f"a{len(self.parameters)}"
        self.parameters.append(f"{declared} {name}")
        self.arguments.append(str(value))
        return name

    def allocate(self, size, written=()):
        """Adds a block with these ranges of bytes written, and returns the host's name for it."""
        name, way = f"b{len(self.host)}", self.pick("memset", "copy", "kernel")
        self.host.append(f"char *{name} = blocks.take({size});")
        self.host += [f"fill_by_{way}({name} + {start}, {end - start});" for start, end in written if start < end]
        return name

    def call(self, inlining, parameters, body):
        """Adds a function round the body, and returns a call. `parameters` maps declarations to arguments."""
        name = f"{self.name}_step{len(self.functions)}"
        head = f"__device__ {inlining} float {name}({', '.join(parameters)}, int id, float sum)"
        self.functions.append(f"{head} {{\n{body}\nreturn sum;\n}}")
        return f"sum = {name}({', '.join(parameters.values())}, id, sum);"

    def stages(self):
        planted = FAULTS[self.fault][1] if self.fault else None
        # PTX has all of a function's local arrays in one, so there are no bounds between two of them.
        kinds = [walk, walk, walk, tile, barriers, *([] if planted is local_array else [local_array])]
        stages = [self.pick(*kinds)(self, None) for _ in range(self.pick(0, 1, 2) if planted else self.pick(1, 2, 3))]
        if planted:
            self.traits.clear()
            # These faults may end a thread or put it out of step, which would spoil a later stage.
            place = len(stages) if planted in (tile, barriers) else self.random.randint(0, len(stages))
            stages.insert(place, planted(self, self.fault))
        return stages

    def write(self, stages):
        out = self.allocate(4 * self.block * self.grid)
        shape = f"{self.grid}, {self.block}, {self.dynamic_bytes}"
        lines = [
            *self.functions,
            f"__global__ void {self.name}({', '.join(['float *out', *self.parameters])}) {{",
            "const int id = blockIdx.x * blockDim.x + threadIdx.x;",
            "[[maybe_unused]] const int threads = gridDim.x * blockDim.x;",
            "float sum = id;",
            *(f"{{\n{stage}\n}}" for stage in stages),
            "out[id] = sum;",
            "}",
            f"static void run_{self.name}() {{",
            "Blocks blocks;",
            *self.host,
            f"{self.name}<<<{shape}>>>({', '.join([f'(float *){out}', *self.arguments])});",
            "}",
        ]
        return indented("\n".join(lines).splitlines())


def indented(lines):
    depth, text = 0, ""
    for line in lines:
        depth -= line.startswith("}")
        text += f"{'  ' * depth}{line}\n"
        depth += line.endswith("{")
    return text


def walked_block(kernel, fault, element, use, start, count):
    """A block in which `count` elements from `start` on are walked. Returns the host's pointer to element 0."""
    first, size = start * element.size, (start + count) * element.size
    shift, few = 0, kernel.pick(1, 1, 2, 3)
    if fault == "overrun":
        size -= kernel.pick(few * element.size, element.lane_bytes)
    elif fault == "misaligned":
        # Only optimised code is sure to move a vector in one piece.
        is_one_piece = element.lanes in (2, 4) and use in ("copy", "store") and not kernel.is_debug
        shift = element.lane_bytes if is_one_piece else kernel.pick(1, element.lane_bytes // 2)
        size += element.size
    written = [(kernel.pick(0, first), size)]
    if fault == "unwritten":
        hole = first + kernel.pick(0, count - 1, kernel.random.randrange(count)) * element.size
        written = kernel.pick([], [(0, hole)], *2 * [[(0, hole), (hole + element.size, size)]])
    elif use in ("store", "store and load"):
        written = kernel.pick([], written)
    block = kernel.allocate(size, written)
    if fault == "freed":
        kernel.host.append("blocks.release_latest();")
    return f"({element.name} *)({block} + {shift})"


def reach(kernel, origin, pointer, new_block, count):
    """Lines that set `p`, and a term to add to its indices, so that index 0 is the start of a new block.

    Also returns the host's pointer to that block. `pointer` is its type.
    """
    base, argument = new_block(), kernel.argument

    def decoy():
        return f"({pointer}){kernel.allocate(16, [(0, 16)])}"

    match origin:
        case "parameter":
            return f"p = {argument(pointer + kernel.pick('', '__restrict__'), base)};", "", base
        case "interior":
            # A pointer just before another block may be a one-based one to that, and is not blamed for reaching it.
            middle = kernel.random.randrange(1, count // 2 if kernel.fault == "into another block" else count)
            return f"p = {argument(pointer, f'{base} + {middle}')};", f" - {argument('int', middle)}", base
        case "shifted in the kernel":
            lower = kernel.pick(1, 1, 100, 5000)
            shifted = f"{argument(pointer, base)} - {argument('int', lower)}"
            return f"p = {shifted};", f" + {argument('int', lower)}", base
        case "one-based":
            return f"p = {argument(pointer, f'{base} - 1')};", kernel.pick(" + 1", f" + {argument('int', 1)}"), base
        case "end":
            return f"p = {argument(pointer, f'{base} + {count}')};", " - n", base
        case "range":
            first, last = argument(pointer, base), argument(pointer, f"{base} + {count}")
            return f"p = {first};\nn = {last} - {first};", "", base
        case "structure":
            view = argument(f"View<{pointer[:-2]}>", f"{{7, {base}, {count}}}")
            return f"p = {view}.data;\nn = {view}.length;", "", base
        case "table":
            table = argument(f"{pointer}*", f"blocks.holding<{pointer}>({{{decoy()}, {base}, nullptr}})")
            return f"p = {table}[{argument('int', 1)}];", "", base
        case "integer":
            return f"p = ({pointer}){argument('uintptr_t', f'(uintptr_t){base}')};", "", base
        case "chosen":
            is_first = kernel.pick(0, 1)
            first, second = (argument(pointer, value) for value in (decoy(), base)[:: -1 if is_first else 1])
            return f"p = {argument('int', is_first)} ? {first} : {second};", "", base
        case "chosen by each thread":
            return f"p = id % 3 ? {argument(pointer, base)} : {argument(pointer, new_block())};", "", base
        case "swapped":
            start = f"p = {argument(pointer, decoy())};\nauto *other = {argument(pointer, base)};"
            loop = f"for (int round = 0; round < {argument('int', 3)}; round++)"
            return f"{start}\n{loop} {{\nauto *was = p;\np = other;\nother = was;\n}}", "", base
        case "difference":
            first, second = (f"(char *){argument(pointer, value)}" for value in (decoy(), base))
            # These keep the compiler from cancelling the two terms.
            kept = kernel.pick('asm volatile("" : "+l"(apart));', f"if ({argument('int', 0)}) apart = 0;")
            return f"long long apart = {second} - {first};\n{kept}\np = ({pointer})({first} + apart);", "", base


def access(kernel, element, use, place):
    match use:
        case "load":
            return element.load(place)
        case "copy":
            return f"{element.name} value = {place}; {element.load('value')}"
        case "store":
            return element.store(place, "id")
        case "update":
            return " ".join(f"{part} += 1;" for part in element.parts(place))
        case "atomic":
            function = "atomicAdd" if element.name in ("float", "double") else kernel.pick("atomicAdd", "atomicMax")
            return f"{kernel.pick('', 'sum += ')}{function}(&{place}, ({element.name})id);"
        case "store and load":
            return f'{element.store(place, "id")} asm volatile("" ::: "memory"); {element.load(place)}'


def walk(kernel, fault):
    """Visits each element of a block of global memory."""
    jumps = fault == "into another block"
    uses = ["load", "copy", "store", "store", "update", "atomic", "store and load"]
    if fault == "unwritten":  # -G keeps a copy in memory, through which no value is followed
        uses = ["load", "update", "atomic", "load" if kernel.is_debug else "copy"]
    use = kernel.pick(*uses[: 4 if jumps else 6 if fault else None])
    elements = [element for element in ELEMENTS if fault != "misaligned" or element.lane_bytes > 1]
    element = kernel.pick(*(ATOMIC if use == "atomic" else elements))
    origin = kernel.pick(*(FROM_ONE_PARAMETER if jumps else ORIGINS))
    inlining = kernel.pick(None, None, "__forceinline__", None if jumps else "__noinline__")
    loop = kernel.pick(*LOOPS)
    kernel.traits.append(f"{use} of {element.name} by {origin}, {loop}{f', {inlining}' if inlining else ''}")

    threads, pointer = kernel.block * kernel.grid, f"{element.name} *"
    most = {"guard": threads, "guarded fours": 4 * threads, "whole fours": 4 * threads, "one thread": 70}
    count = kernel.random.randint(8, most.get(loop, 9 * threads))
    count -= count % 4 if loop in ("whole fours", "rows") else 0
    start = 0 if jumps or fault == "underrun" else kernel.pick(0, 0, 0, 0, 1, 37, (2 << 20) // element.size - 5)
    setup, terms, base = reach(
        kernel, origin, pointer, lambda: walked_block(kernel, fault, element, use, start, count), count
    )
    if jumps:
        # Through a pointer to an allocation's start, it is certain only if less than half of the other is reached.
        size = 2 * count * element.size + 4096
        kernel.severity = "warning" if origin == "interior" else "error"
        distance = f"({kernel.allocate(size, [(0, size)])} + 2048 - (char *){base}) / {element.size}"
        terms += f" + {kernel.argument('long long', distance)}"
    elif fault == "underrun":
        few = kernel.pick(1, 1, 2, 3)
        terms += kernel.pick(f" - {few}", f" + {kernel.argument('int', -few)}")
    elif start or kernel.pick(False, True):
        terms += f" + {kernel.argument(kernel.pick('int', 'long long'), start)}"
    is_signed = jumps or fault == "underrun" or " - " in terms
    index = kernel.pick("int", "long long") if is_signed else kernel.pick("int", "long long", "unsigned", "size_t")

    through, at = ("q", "0") if loop == "pointer-bumping" else ("p", f"i{terms}")
    if at == "0" and inlining == "__noinline__":  # at a constant index, the compiler moves a load to the caller
        at = kernel.argument("int", 0)
    statement = access(kernel, element, use, "p[i]" if inlining else f"{through}[{at}]") + (MARK if fault else "")
    if inlining:
        statement = kernel.call(inlining, {f"{pointer}p": through, "long long i": at}, statement)
    text = LOOPS[loop].replace("I ", f"{index} ").replace("START", f"p + (0{terms})")
    if loop == "gather":
        text = text.replace("ORDER", kernel.argument("const int *", f"blocks.rotated_indices({count})"))
    return f"{index} n = {kernel.argument('int', count)};\n{pointer}p;\n{setup}\n{text.replace('@', statement)}"


def tile(kernel, fault):
    """Fills a shared array, and reads it back in another order."""
    # Unwritten shared memory is known by whole words.
    elements = [element for element in ELEMENTS if fault != "shared unwritten" or element.size >= 4]
    element, length = kernel.pick(*elements), kernel.random.randint(8, 300)
    shape = kernel.pick("flat", "flat", "padded rows", "flat" if kernel.dynamic_bytes else "dynamic")
    place, declaration = "tile[i]", f"__shared__ {element.name} tile[{length}];"
    if shape == "padded rows":
        rows, columns = kernel.random.randint(4, 12), kernel.pick(8, 16, 21)
        length, place = rows * columns, f"tile[i / {columns}][i % {columns}]"
        declaration = f"__shared__ {element.name} tile[{rows}][{columns + 1}];"
    elif shape == "dynamic":
        kernel.dynamic_bytes = length * element.size
        declaration = f"extern __shared__ int4 room[];\nauto *tile = ({element.name} *)room;"

    writes, reads, hole, few = length, length, -1, kernel.pick(1, 1, 2, 3)
    if fault == "shared overrun":
        writes, reads = kernel.pick((length + few, length), (length, length + few))
    elif fault == "shared unwritten":
        writes, hole = kernel.pick((length - few, -1), (length, kernel.random.randrange(length)))
    elif kernel.pick(False, True):  # the end is neither written nor read
        writes = reads = length - few
    store, load = element.store(place, "id"), element.load(place)
    if fault:
        store, load = (store + MARK, load) if writes > length else (store, load + MARK)
    # Where a pointer is passed on, only the block's whole shared memory bounds it.
    inlining = kernel.pick(None, None, "__forceinline__", None if fault else "__noinline__")
    if shape == "padded rows":
        inlining = None
    if inlining:
        parameters = {f"{element.name} *tile": "tile", "int i": "i"}
        if kernel.pick(False, True):
            store = kernel.call(inlining, parameters, store)
        else:
            load = kernel.call(inlining, parameters, load)
    kernel.traits.append(f"{shape} tile of {element.name}{f', {inlining}' if inlining else ''}")

    written, read, skipped = (kernel.argument("int", value) for value in (writes, reads, hole))
    lines = [declaration, f"for (int i = threadIdx.x; i < {written}; i += blockDim.x) {{"]
    lines += [f"if (i == {skipped}) continue;", store, "}", "__syncthreads();"]
    if not fault and shape != "padded rows" and element in ATOMIC:
        counted = f"atomicAdd(&tile[id % {read}], ({element.name})1);\n__syncthreads();"
        halved = f"for (int w = {read} / 2; w; w /= 2) {{\nif (threadIdx.x < w) "
        halved += "tile[threadIdx.x] += tile[threadIdx.x + w];\n__syncthreads();\n}"
        lines.append(kernel.pick(counted, halved))
    return "\n".join([*lines, f"for (int i = {read} - 1 - (int)threadIdx.x; i >= 0; i -= blockDim.x) {{", load, "}"])


def local_array(kernel, fault):
    """Stores and loads at indices that differ between threads, and that together cover a local array."""
    element = kernel.pick(*(SCALARS if fault and kernel.is_debug else ELEMENTS))
    # A frame is rounded up to its alignment, which would hide a short overrun.
    length = kernel.pick(*(n for n in range(9, 29) if not fault or n * element.size % 16 == 0))
    stores, loads, few = length, length, kernel.pick(1, 2, 3, 4)
    if fault:
        stores, loads = kernel.pick((length + few, length), (length, length + few))
    lines = [
        f"{element.name} own[{length}];",
        f"for (int j = 0; j < {length}; j++) {element.store('own[j]', 'id * j')}",
        element.store("own[id % stores]", "id") + (MARK if stores > length else ""),
        element.load("own[(id + 3) % loads]") + (MARK if loads > length else ""),
    ]
    spans = {"int stores": kernel.argument("int", stores), "int loads": kernel.argument("int", loads)}
    # With -G, the kernel's frame holds its other variables too.
    inlining = "__noinline__" if fault and kernel.is_debug else kernel.pick(None, "__forceinline__", "__noinline__")
    kernel.traits.append(f"local array of {element.name}{f', {inlining}' if inlining else ''}")
    if inlining:
        return kernel.call(inlining, spans, "\n".join(lines))
    return "\n".join([*(f"{declared} = {value};" for declared, value in spans.items()), *lines])


def barriers(kernel, fault):
    """Barriers under a condition that, in a correct kernel, all threads of a block agree on."""
    shapes = ["one branch", "two branches", "loop"]
    shape = kernel.pick(*shapes, *([] if fault else ["by block", "warps"]))
    kernel.traits.append(f"barriers, {shape}")
    some = kernel.pick(1, 16, kernel.block // 2, kernel.block - 1) if fault else kernel.pick(0, kernel.block)
    condition, barrier = f"threadIdx.x < {kernel.argument('int', some)}", "__syncthreads();" + (MARK if fault else "")
    last = "out[id] = sum + 3;\n__syncthreads();" + (MARK if fault else "")
    match shape:
        case "one branch":
            return f"if ({condition}) {{\nout[id] = 1;\n{barrier}\nsum += out[id];\n}}\n{last}"
        case "two branches":
            # The branches differ on both sides of their barriers, so that the compiler cannot merge those.
            first = f"out[id] = sum;\n{barrier}\nsum += out[id];"
            second = f"sum /= id + 1;\n{barrier}\nout[id] += 2;"
            return f"out[id] = 0;\nif ({condition}) {{\n{first}\n}} else {{\n{second}\n}}"
        case "loop":
            head = f"#pragma unroll 1\nfor (int j = 0; j < {kernel.argument('int', 2)} + ({condition}); j++)"
            return f"{head} {{\nout[id] = j;\n{barrier}\n}}\n{last}"
        case "by block":
            return f"if (blockIdx.x % 2) {{\nsum += __syncthreads_count(id % 3);\n}}\n{last}"
        case "warps":
            return "if (threadIdx.x < 32) {\nsum += __shfl_xor_sync(~0u, sum, 1);\n__syncwarp();\n}\n" + last


# The finding that each fault must give, and the stage that it is planted in.
FAULTS = {
    "overrun": ("out-of-bounds", walk),
    "underrun": ("out-of-bounds", walk),
    "into another block": ("out-of-bounds", walk),
    "freed": ("use-after-free", walk),
    "misaligned": ("misaligned-access", walk),
    "unwritten": ("uninitialized-read", walk),
    "shared overrun": ("out-of-bounds", tile),
    "shared unwritten": ("uninitialized-read", tile),
    "local overrun": ("out-of-bounds", local_array),
    "divergent barrier": ("barrier-misuse", barriers),
}


class Program:
    """`kernels` are in the order of their launches. `lines` has each one's range in `text`, and `marked` the faults."""

    def __init__(self, number, size=KERNELS_IN_A_PROGRAM, faults=tuple(FAULTS)):
        self.name, is_debug = f"generated{number}", number % 3 == 2
        self.flags = f"-arch=sm_90 {'-G' if is_debug else '-O3 -lineinfo'}"
        self.kernels, self.lines, self.text = [], {}, PRELUDE.read_text()
        for serial in range(number * size, (number + 1) * size):
            kernel = Kernel(serial, faults[serial // 2 % len(faults)] if serial % 2 else None, is_debug)
            first = self.text.count("\n") + 1
            self.text += f"\n// {kernel.fault or 'correct'}\n{kernel.text}"
            self.lines[kernel] = range(first, self.text.count("\n") + 1)
            self.kernels.append(kernel)
        # Once a store has been skipped or a thread ended, gputally no longer judges reads of unwritten memory.
        self.kernels.sort(key=lambda kernel: kernel.fault not in (None, "unwritten", "shared unwritten"))
        cases = ", ".join(f"run_{kernel.name}" for kernel in self.kernels)
        self.text += f"\nint main(int, char **arguments) {{ run_cases({{{cases}}}, atoi(arguments[1])); }}\n"
        self.marked = {line for line, text in enumerate(self.text.splitlines(), 1) if text.endswith(MARK)}

    def save(self, folder):
        source = folder / f"{self.name}.cu"
        source.write_text(self.text)
        return source


if __name__ == "__main__":
    print(Program(int(sys.argv[1])).text, end="")
