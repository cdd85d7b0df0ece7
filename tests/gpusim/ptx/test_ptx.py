"""The translator, on PTX written by hand. Results come from NumPy or from the PTX manual."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import BIN, simulator_environment

pytestmark = pytest.mark.plain_build

ALL = (1 << 64) - 1
NAN, ONE, MINUS_ZERO, INFINITY = 0x7FFFFFFF, 0x3F800000, 0x80000000, 0x7F800000
OTHER_NAN = 0xFFC00001

# Each thread has four words of the buffer, at %own, and starts with them in %a0 to %a3.
MODULE = """
.version 8.0
.target sm_90
.address_size 64
{declarations}
.visible .entry kernel(.param .u64 buffer) .maxntid 256, 1, 1
{{
    .reg .b64 %a<4>; .reg .b64 %own; .reg .b64 %d; .reg .b32 %r<4>; .reg .pred %p<2>;
    ld.param.u64 %own, [buffer];
    mov.u32 %r0, %tid.x; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x;
    mad.lo.s32 %r1, %r1, %r2, %r0;
    mad.wide.u32 %own, %r1, 32, %own;  // a comment; with a semicolon
    ld.global.v2.u64 {{%a0, %a1}}, [%own];
    ld.v2.u64 {{%a2, %a3}}, [%own+16];
    {body}
    st.global.u64 [%own], %d;
    ret;
}}
"""


def launch(body, operands, declarations=""):
    """Runs a thread for each row of operands."""
    words = np.zeros((len(operands), 4), "u8")
    words[:, : len(operands[0])] = np.array(operands, "u8")
    threads = min(len(words), 256)
    ptx = MODULE.format(body=body, declarations=declarations)
    return subprocess.run(
        [BIN / "run_ptx", ptx, str(len(words) // threads), str(threads)],
        input=words.tobytes(),
        env=simulator_environment("ptx"),
        capture_output=True,
        timeout=60,
        check=False,
    )


def run(body, operands, declarations=""):
    """What each thread left in %d."""
    done = launch(body, operands, declarations)
    assert (done.returncode, done.stderr) == (0, b"")
    return np.frombuffer(done.stdout, "u8")[::4]


def complaint(body, declarations="", threads=64):
    done = launch(body, [[0]] * threads, declarations)
    assert done.returncode != 0
    return done.stderr.decode()


def f32(value):
    return int(np.float32(value).view("u4"))


def f64(value):
    return int(np.float64(value).view("u8"))


# An instruction, its operands and its result. A register's upper bits must not matter.
CASES = [
    ("add.s32", 0x5_7FFFFFFF, 1, ALL << 31),
    ("sub.u16", 1, 2, 0xFFFF),
    ("mul.lo.s32", 0x10001, 0x10001, 0x20001),
    ("mul.hi.u32", 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFE),
    ("mul.hi.s32", 0xFFFFFFFF, 5, ALL),
    ("mul.hi.u64", ALL, ALL, ALL - 1),
    ("mul.wide.s32", 0xFFFFFFFE, 3, ALL - 5),
    ("mul.wide.u32", 0xFFFFFFFE, 3, 0x2FFFFFFFA),
    ("mad.lo.s64", 3, 4, 5, 17),
    ("div.s32", 0xFFFFFFF9, 2, ALL - 2),
    ("div.s64", 1 << 63, ALL, 1 << 63),
    ("div.u32", 0xFFFFFFF9, 2, 0x7FFFFFFC),
    ("rem.s32", 0xFFFFFFF9, 2, ALL),
    ("min.s32", 0xFFFFFFFF, 1, ALL),
    ("min.u32", 0xFFFFFFFF, 1, 1),
    ("max.s64", ALL, 1, 1),
    ("abs.s32", 0xFFFFFFFB, 5),
    ("neg.s64", 5, ALL - 4),
    ("not.b32", 0xF0, 0xFFFFFF0F),
    ("and.b16", 0x1FF0F, 0x100FF, 0xF),
    ("or.b32", 5, 3, 7),
    ("xor.b64", ALL, 3, ALL - 3),
    ("shl.b32", 3, 31, 0x80000000),
    ("shl.b32", 3, 32, 0),
    ("shl.b16", 3, 0x10001, 0),
    ("shr.u32", 0x80000000, 33, 0),
    ("shr.s32", 0x80000000, 33, ALL),
    ("shr.s64", 1 << 63, 62, ALL - 1),
    ("shf.l.wrap.b32", 0xF0000000, 1, 36, 0x1F),
    ("shf.r.wrap.b32", 0xF0, 1, 4, 0x1000000F),
    ("clz.b32", 0x1_00000000, 32),
    ("clz.b64", 5, 61),
    ("popc.b32", 0x1_00000107, 4),
    ("brev.b32", 6, 0x60000000),
    ("bfe.u32", 0xABCD, 4, 8, 0xBC),
    ("bfe.s32", 0xABCD, 4, 8, ALL << 8 | 0xBC),
    ("bfe.s32", 0x80000000, 28, 8, ALL << 3),
    ("bfe.s32", 0xFFFFFFFF, 4, 0, 0),
    ("bfi.b32", 0x1AB, 0xFFFF, 4, 8, 0xFABF),
    ("bfi.b64", 1, 7, 64, 8, 7),
    ("prmt.b32", 0x83020100, 0x07060504, 0xB740, 0xFF070400),
    ("selp.f32", OTHER_NAN, 1, 1, OTHER_NAN),
    ("selp.b32", 1, 2, 0, 2),
    ("mov.f32", OTHER_NAN, OTHER_NAN),
    ("xor.pred", 1, 1, 0),
    ("setp.lt.s32", 0xFFFFFFFF, 0, 1),
    ("setp.lt.u32", 0xFFFFFFFF, 0, 0),
    ("setp.eq.f32", MINUS_ZERO, 0, 1),
    ("setp.ne.f32", NAN, ONE, 0),
    ("setp.neu.f32", NAN, ONE, 1),
    ("setp.ge.f64", f64(np.nan), 0, 0),
    ("setp.geu.f32", 0, ONE, 0),
    ("setp.nan.f32", ONE, NAN, 1),
    ("setp.num.f32", ONE, INFINITY, 1),
    # Every f32 operation makes NVIDIA's one NaN.
    ("add.rn.f32", OTHER_NAN, ONE, NAN),
    ("sub.rn.f32", INFINITY, INFINITY, NAN),
    ("neg.f32", 0x7FC00000, NAN),
    ("max.f32", OTHER_NAN, OTHER_NAN, NAN),
    ("cvt.f32.f16", 0xFE00, NAN),
    ("cvt.rn.f16.f32", OTHER_NAN, 0x7FFF),
    ("add.rn.f64", 0x7FF8000000000123, 0, 0x7FF8000000000123),
    ("max.f32", NAN, ONE, ONE),
    ("max.f32", ONE, NAN, ONE),
    ("max.f32", MINUS_ZERO, 0, 0),
    ("min.f32", 0, MINUS_ZERO, MINUS_ZERO),
    ("abs.f64", f64(-2), f64(2)),
    ("copysign.f32", MINUS_ZERO, ONE, f32(-1)),
    ("mul.rn.f32", 2, f32(0.5), 1),
    ("fma.rn.f32", f32(1 + 2**-12), f32(1 + 2**-12), f32(-1 - 2**-11), f32(2**-24)),
    ("div.rn.f32", ONE, f32(3), f32(1 / 3)),
    ("rcp.rn.f64", f64(3), f64(1 / 3)),
    ("sqrt.rn.f32", f32(2), f32(2**0.5)),
    ("cvt.s64.s8", 0x180, ALL << 7),
    ("cvt.u64.u16", 0x18000, 0x8000),
    ("cvt.rn.f32.s64", (1 << 60) + (1 << 36) + 1, f32(2**60 + 2**37)),
    ("cvt.rn.f64.u32", 0xFFFFFFFF, f64(2**32 - 1)),
    ("cvt.rn.f32.f64", f64(1 + 2**-24), ONE),
    ("cvt.f64.f32", 1, f64(2**-149)),
    ("cvt.rni.f64.f64", f64(2.5), f64(2)),
    ("cvt.rzi.s32.f32", f32(-2.9), ALL - 1),
    ("cvt.rni.s32.f32", f32(3e9), 0x7FFFFFFF),
    ("cvt.rzi.u32.f32", f32(-5), 0),
    ("cvt.rzi.s64.f64", f64(-1e30), 1 << 63),
    ("cvt.rzi.s32.f32", NAN, 0),
    ("cvt.rzi.s64.f64", f64(np.nan), 1 << 63),
]


def test_each_instruction_at_its_edges():
    body = "".join(
        f"setp.eq.u32 %p0, %r0, {thread};"
        f"@%p0 {name} %d, {', '.join(f'%a{i}' for i in range(len(values) - 1))};"
        for thread, (name, *values) in enumerate(CASES)
    )
    got = run(body, [[*values[:-1], 0, 0, 0][:4] for _, *values in CASES])
    wrong = [(case, hex(d)) for case, d in zip(CASES, got, strict=True) if d != case[-1] & ALL]
    assert not wrong


def test_every_f16_widens_as_in_numpy():
    halves = np.arange(1 << 16, dtype="u2")
    wide = halves.view("f2").astype("f4")
    got = run("cvt.f32.f16 %d, %a0;", halves[:, None])
    assert_array_equal(got, np.where(np.isnan(wide), NAN, wide.view("u4")))


def test_f32_narrows_as_in_numpy_at_and_beside_every_tie():
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f4")
    ties = ((halves + np.append(halves[1:], np.float32(65536))) / 2).view("u4")
    beyond = np.geomspace(1e-44, 3e38, 256).astype("f4").view("u4")
    bits = np.concatenate([halves.view("u4"), ties - 1, ties, ties + 1, beyond])
    bits[1::3] |= MINUS_ZERO
    with np.errstate(over="ignore"):
        expected = bits.view("f4").astype("f2").view("u2")
    assert_array_equal(run("cvt.rn.f16.f32 %d, %a0;", bits[:, None]), expected)


def test_branches_scopes_and_packing():
    body = """
        mov.u64 %d, 0;
    $again:
        .pragma "nounroll";
        add.s64 %d, %d, %a0;
        add.s64 %a0, %a0, -1;
        setp.eq.s64 %p0, %a0, 0;
        @!%p0 bra $again;
        { .reg .b32 tmp; mov.b64 {tmp, %r1}, %a1; }
        { .reg .b32 tmp; mov.b32 tmp, 0f00000002; mov.b64 %a1, {%r1, tmp}; }
        add.s64 %d, %d, %a1;
    """
    assert run(body, [[4, 100 << 32], [1, 7]]).tolist() == [(2 << 32) + 110, (2 << 32) + 1]


def test_calls_and_addresses_in_every_space():
    declarations = """
    .func (.param .align 8 .b8 result[16]) fetch(.param .b64 where);
    .func (.param .align 8 .b8 result[16]) fetch(.param .b64 where)
    {
        .reg .b64 %rd<3>;
        ld.param.u64 %rd1, [where];
        ld.s8 %rd2, [%rd1+1];
        st.param.v2.b64 [result+0], {%rd1, %rd2};
        ret;
    }
    """
    body = """
        .local .align 8 .b8 depot[16];
        mov.u64 %a1, depot;
        st.local.u16 [%a1+8], %a0;
        add.s64 %a1, %a1, 8;
        cvta.local.u64 %a1, %a1;
        {
            .param .b64 param0; .param .align 8 .b8 retval0[16];
            st.param.b64 [param0+0], %a1;
            call.uni (retval0), fetch, (param0);
            ld.param.b64 %d, [retval0+8];
        }
        mov.b64 %a2, buffer;
        cvta.param.u64 %a2, %a2;
        ld.u64 %a2, [%a2];
        sub.s64 %a2, %own, %a2;
        add.s64 %d, %d, %a2;
    """
    assert run(body, [[0x0500], [0xFE00]], declarations).tolist() == [5, 32 - 2]


SHARED = ".shared .align 4 .b8 before[256]; .shared .align 4 .b8 after[256];"
POST = "mov.u32 %r1, before; mad.lo.s32 %r1, %r0, 4, %r1; st.shared.u32 [%r1], %r0;"
FETCH = "xor.b32 %r2, %r1, 128; ld.shared.u32 %d, [%r2];"


def test_threads_exchange_by_shared_memory_and_shuffles():
    same_value = "st.shared.u32 [after], 1;"
    shuffle = "shfl.sync.bfly.b32 %d|%p0, %d, 5, 31, -1;"
    got = run(f"{POST} {same_value} bar.sync 0; {FETCH} {shuffle}", [[0]] * 64, SHARED)
    assert got.tolist() == [thread ^ 32 ^ 5 for thread in range(64)]


def test_atomic_updates_add_up_and_return_the_old_value():
    body = """
        st.shared.v2.u32 [after], {0, 0}; bar.sync 0;
        atom.shared.add.u32 %r2, [after], 2; red.shared.max.u32 [after+4], %r0; bar.sync 0;
        ld.shared.u64 %a1, [after];
        atom.global.max.u64 %a2, [%own], %a1; ld.global.u64 %a3, [%own];
        add.s64 %d, %a2, %a3;
    """
    assert run(body, [[7]] * 64, SHARED).tolist() == [7 + (63 << 32 | 128)] * 64


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{POST} {FETCH}", "racing shared-memory access"),
        (f"{POST} bar.sync 0; {FETCH} {POST}", "racing shared-memory access"),
        ("st.shared.u32 [after], %r0;", "racing shared-memory access"),
        ("red.shared.add.u32 [after], 1; ld.shared.u32 %d, [after];", "racing shared-memory"),
        (f"{POST} red.shared.add.u32 [before], 1;", "racing shared-memory access"),
        (f"{POST} ld.shared.u32 %d, [before+256];", "out-of-bounds access"),
        ("ld.shared.u32 %d, [before+2];", "misaligned access"),
        (".local .b8 depot[8]; ld.local.u64 %d, [depot+8];", "out-of-bounds access"),
        ("ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%own+8];", "misaligned access"),
        ("ld.global.u32 %d, [%own+32];", "out-of-bounds access"),
        ("st.param.u64 [buffer], 0;", "read-only access"),
        ("setp.eq.u32 %p0, %r0, 40; @%p0 bar.sync 0;", "divergence"),
        ("shfl.sync.bfly.b32 %d, %r0, 1, 4127, -1;", "illegal shuffle"),
    ],
)
def test_a_kernel_that_breaks_a_rule_is_stopped(body, words):
    assert f"gpusim: violation: {words}" in complaint(body, SHARED)


@pytest.mark.parametrize(
    ("body", "declarations", "words"),
    [
        ("ex2.approx.f32 %d, %a0;", "", "unknown instruction: ex2.approx.f32"),
        ("add.f32 %d, %a0, %a1;", "", "unknown instruction: add.f32"),
        ("add.rn.ftz.f32 %d, %a0, %a1;", "", "unknown instruction: add.rn.ftz.f32"),
        ("cvt.rz.f16.f32 %d, %a0;", "", "unknown instruction: cvt.rz.f16.f32"),
        ("atom.global.add.f32 %d, [%own], 1;", "", "unknown instruction: atom"),
        ("ld.volatile.u32 %d, [%own];", "", "unknown instruction: ld.volatile"),
        ("bar.sync 1;", "", "unknown instruction: bar.sync 1"),
        ("mov.u32 %d, %clock;", "", "unknown operand: %clock"),
        ("ld.global.u32 %d, [table];", ".global .u32 table = 1;", "unknown operand: table"),
        ("", ".extern .shared .b8 more[];", "unknown declaration"),
    ],
)
def test_what_the_translator_does_not_know_is_refused(body, declarations, words):
    assert f"cannot run this PTX: {words}" in complaint(body, declarations)
