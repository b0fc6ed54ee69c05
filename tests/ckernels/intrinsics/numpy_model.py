"""The intrinsics again, on NumPy's views of registers. Nothing here is taken from the emulator's table.

An operand is an array of bytes, with a row for each trial and the lowest byte first. So is a result.
"""

import numpy as np

MODELS = {}


def lanes(register, dtype):
    """As Python's integers, which never overflow."""
    return np.ascontiguousarray(register).view(dtype).astype(object)


def floats(register, dtype="f4"):
    return np.ascontiguousarray(register).view(dtype)


def wrapped(values, nbytes):
    values = np.asarray(values, object).reshape(len(values), -1)
    return (values % 256**nbytes).astype(f"u{nbytes}").copy().view(np.uint8)


def clipped(values, dtype):
    return wrapped(np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max), np.dtype(dtype).itemsize)


def raw(values):
    return np.ascontiguousarray(values).view(np.uint8)


def high_to_low(*registers):
    return np.hstack(registers[::-1])


def bits(register):
    return np.unpackbits(register, axis=1, bitorder="little")


def from_bits(flags, nbytes=4):
    flags = np.pad(flags.astype(np.uint8), ((0, 0), (0, 8 * nbytes - flags.shape[1])))
    return np.packbits(flags, axis=1, bitorder="little")


def round_off(values, places):
    return (2 * values + 2**places) // 2 ** (places + 1)


def long40(register):
    return (lanes(register, "u8") + 2**39) % 2**40 - 2**39


def clipped40(values):
    return wrapped(np.clip(values, -(2**39), 2**39 - 1), 8)


def model(names, function):
    for name in names.split():
        assert name not in MODELS
        MODELS[name] = function


def swapped(**names):
    for name, other in names.items():
        model(name, lambda a, b, other=other: MODELS[other](b, a))


def lanewise(names, dtype, function, saturate=False, second=None, result=None):
    def run(*operands):
        values = function(*map(lanes, operands, (dtype, second or dtype)))
        return clipped(values, result or dtype) if saturate else wrapped(values, np.dtype(result or dtype).itemsize)

    model(names, run)


# Moves
model("_ftoi _itof _dtoll _lltod _f2toll _lltof2 _mvd", lambda a: a)
model("_hill _hi _hif _hif2 _hi128 _hid128 _hif2_128", lambda a: np.hsplit(a, 2)[1])
model("_loll _lo _lof _lof2 _lo128 _lod128 _lof2_128", lambda a: np.hsplit(a, 2)[0])
model("_itoll _itod _ftod _ftof2 _dmv _dmvd _fdmv _fdmvd _fdmv_f2 _fdmvd_f2", high_to_low)
model("_llto128 _dto128 _f2to128 _ito128 _fto128", high_to_low)
model("_dup32_128", lambda a: np.tile(a, 4))
model("_dtol _f2tol", lambda a: wrapped(long40(a), 8))
model("_ltod _ltof2", lambda a: np.pad(a[:, :5], ((0, 0), (0, 3))))
model("_get32_128 _get32f_128", lambda a, n: a.reshape(-1, 4, 4)[np.arange(len(a)), n[:, 0] % 4])


# Floating point
def four_products(a, b):
    (a_imag, a_real), (b_imag, b_real) = floats(a).T, floats(b).T
    return raw(np.stack([a_imag * b_real, -(a_imag * b_imag), a_real * b_imag, a_real * b_real], 1))


def complex_float(a, b, sign):
    (a_imag, a_real), (b_imag, b_real) = floats(a).T, floats(b).T
    a_imag = a_imag * np.float32(sign)
    return raw(np.stack([a_real * b_imag + a_imag * b_real, a_real * b_real - a_imag * b_imag], 1))


def estimate(dtype, function):
    def run(a):
        def flushed(x):
            return np.where(np.abs(x) < np.finfo(dtype).tiny, np.copysign(0, x), x)

        fraction, exponent = np.frexp(function(flushed(floats(a, dtype)).astype("f8")))
        return raw(
            flushed(np.ldexp(np.trunc(fraction * 512 + np.copysign(0.5, fraction)) / 512, exponent).astype(dtype))
        )

    return run


def to_integers(source, target):
    def run(a):
        x, limits = floats(a, source), np.iinfo(target)
        x = np.where(np.isnan(x), np.where(np.signbit(x), -np.inf, np.inf), x).astype("f8")
        return raw(np.clip(np.rint(x), limits.min, limits.max).astype(target))

    return run


model("_fabsf", lambda a: raw(np.abs(floats(a))))
model("_fabs", lambda a: raw(np.abs(floats(a, "f8"))))
model("_daddsp", lambda a, b: raw(floats(a) + floats(b)))
model("_dsubsp", lambda a, b: raw(floats(a) - floats(b)))
model("_dmpysp _qmpysp", lambda a, b: raw(floats(a) * floats(b)))
model("_cmpysp", four_products)
model("_complex_mpysp", lambda a, b: complex_float(a, b, 1))
model("_complex_conjugate_mpysp", lambda a, b: complex_float(a, b, -1))
model("_mpysp2dp", lambda a, b: raw(floats(a).astype("f8") * floats(b)))
model("_mpyspdp", lambda a, b: raw(floats(a) * floats(b, "f8")))
for kind, dtype in ("sp", "f4"), ("dp", "f8"):
    model(f"_rcp{kind}", estimate(dtype, np.reciprocal))
    model(f"_rsqr{kind}", estimate(dtype, lambda x: 1 / np.sqrt(x)))
model("_spint _dspint", to_integers("f4", "i4"))
model("_dpint", to_integers("f8", "i4"))
model("_dspinth", to_integers("f4", "i2"))
for name, dtype in ("_dintsp", "i4"), ("_dintspu", "u4"), ("_dinthsp", "i2"), ("_dinthspu", "u2"):
    model(name, lambda a, dtype=dtype: raw(floats(a, dtype).astype("f4")))

# Sums, averages and comparisons
lanewise("_add2 _dadd2", "i2", np.add)
lanewise("_sub2 _dsub2", "i2", np.subtract)
lanewise("_add4", "i1", np.add)
lanewise("_sub4", "i1", np.subtract)
lanewise("_dadd _dadd_c", "i4", np.add)
lanewise("_dsub", "i4", np.subtract)
lanewise("_subabs4", "u1", lambda a, b: np.maximum(a, b) - np.minimum(a, b))
lanewise("_subc", "u4", lambda a, b: np.where(a < b, a << 1, (a - b) << 1 | 1))
lanewise("_abs", "i4", np.abs, saturate=True)
lanewise("_abs2", "i2", np.abs, saturate=True)
lanewise("_dapys2", "i2", lambda a, b: np.where(a < 0, -1, 1) * b, saturate=True)
lanewise("_sadd _dsadd", "i4", np.add, saturate=True)
lanewise("_ssub _dssub", "i4", np.subtract, saturate=True)
lanewise("_sadd2 _dsadd2", "i2", np.add, saturate=True)
lanewise("_ssub2 _dssub2", "i2", np.subtract, saturate=True)
lanewise("_saddus2", "u2", np.add, saturate=True, second="i2")
lanewise("_saddu4", "u1", np.add, saturate=True)
model("_sat", lambda a: clipped(long40(a), "i4"))
model("_labs", lambda a: clipped40(np.abs(long40(a))))
model("_lsadd", lambda a, b: clipped40(lanes(a, "i4") + long40(b)))
model("_lssub", lambda a, b: clipped40(lanes(a, "i4") - long40(b)))
for name, add, subtract in (
    ("_addsub", "_dadd", "_dsub"),
    ("_addsub2", "_add2", "_sub2"),
    ("_saddsub", "_sadd", "_ssub"),
    ("_saddsub2", "_sadd2", "_ssub2"),
):
    model(name, lambda a, b, add=add, subtract=subtract: high_to_low(MODELS[add](a, b), MODELS[subtract](a, b)))
for suffix, dtype in ("2", "i2"), ("u4", "u1"):
    lanewise(f"_avg{suffix} _davg{suffix}", dtype, lambda a, b: -(-(a + b) // 2))
    lanewise(f"_davgnr{suffix}", dtype, lambda a, b: (a + b) // 2)
    lanewise(f"_max{suffix} _dmax{suffix}", dtype, np.maximum)
    lanewise(f"_min{suffix} _dmin{suffix}", dtype, np.minimum)
    model(f"_cmpgt{suffix} _dcmpgt{suffix}", lambda a, b, t=dtype: from_bits(lanes(a, t) > lanes(b, t)))
    model(f"_cmpeq{suffix[-1]} _dcmpeq{suffix[-1]}", lambda a, b, t=dtype: from_bits(lanes(a, t) == lanes(b, t)))
swapped(_saddsu2="_saddus2", _cmplt2="_cmpgt2", _cmpltu4="_cmpgtu4")


# Products
def halves(first, second):
    """Each is a half and its sign, as `hs` or `lu`."""

    def half(register, which):
        return lanes(register, "i2" if which[1] == "s" else "u2")[:, "lh".index(which[0])]

    return lambda a, b: half(a, first) * half(b, second)


for name, operands in {
    **{"_mpy": "ls ls", "_mpyus": "lu ls", "_mpysu": "ls lu", "_mpyu": "lu lu"},
    **{"_mpyh": "hs hs", "_mpyhus": "hu hs", "_mpyhsu": "hs hu", "_mpyhu": "hu hu"},
    **{"_mpyhl": "hs ls", "_mpyhuls": "hu ls", "_mpyhslu": "hs lu", "_mpyhlu": "hu lu"},
    **{"_mpylh": "ls hs", "_mpyluhs": "lu hs", "_mpylshu": "ls hu", "_mpylhu": "lu hu"},
}.items():
    product = halves(*operands.split())
    model(name, lambda a, b, product=product: wrapped(product(a, b), 4))
    if "u" not in name:
        model(f"_s{name[1:]}", lambda a, b, product=product: clipped(2 * product(a, b), "i4"))
lanewise("_mpy2ll _mpy2 _dmpy2", "i2", np.multiply, result="i4")
lanewise("_mpyu2 _dmpyu2", "u2", np.multiply, result="u4")
lanewise("_smpy2ll _smpy2 _dsmpy2", "i2", lambda a, b: 2 * a * b, saturate=True, result="i4")
lanewise("_mpyu4ll _mpyu4 _dmpyu4", "u1", np.multiply, result="u2")
lanewise("_mpysu4ll _mpysu4 _dmpysu4", "i1", np.multiply, second="u1", result="i2")
lanewise("_mpyhill _mpyhi", "i2", lambda a, b: a[:, 1:] * b, second="i4", result="i8")
lanewise("_mpylill _mpyli", "i2", lambda a, b: a[:, :1] * b, second="i4", result="i8")
lanewise("_mpyhir", "i2", lambda a, b: round_off(a[:, 1:] * b, 15), second="i4", result="i4")
lanewise("_mpylir", "i2", lambda a, b: round_off(a[:, :1] * b, 15), second="i4", result="i4")
lanewise("_mpy2ir", "i2", lambda a, b: round_off(a * b, 15), saturate=True, second="i4", result="i4")
lanewise("_mpy32 _qmpy32", "i4", np.multiply)
lanewise("_mpy32ll _mpyidll _mpyid", "i4", np.multiply, result="i8")
lanewise("_mpy32su", "i4", np.multiply, second="u4", result="i8")
lanewise("_mpy32us", "u4", np.multiply, second="i4", result="i8")
lanewise("_mpy32u", "u4", np.multiply, result="u8")
lanewise("_smpy32", "i4", lambda a, b: np.minimum(2 * a * b, 2**63 - 1) // 2**32)
lanewise("_qsmpy32r1", "i4", lambda a, b: round_off(a * b, 31), saturate=True)
swapped(_mpyus4ll="_mpysu4ll", _mpyihll="_mpyhill", _mpyilll="_mpylill", _mpyihr="_mpyhir", _mpyilr="_mpylir")


# Dot products
def dot(length, signs=1):
    return lambda a, b: (a * b * signs).reshape(len(a), -1, length).sum(2)


def sliding(first):
    return lambda a, b: np.hstack([dot(2)(a[:, start : start + 2], b) for start in (first, first + 1)])


lanewise("_dotp2", "i2", dot(2), result="i4")
lanewise("_ldotp2", "i2", dot(2), result="i8")
lanewise("_dotpn2", "i2", dot(2, [-1, 1]), result="i4")
lanewise("_dotprsu2", "i2", lambda a, b: round_off(dot(2)(a, b), 16), second="u2", result="i4")
lanewise("_dotpnrsu2", "i2", lambda a, b: round_off(dot(2, [-1, 1])(a, b), 16), second="u2", result="i4")
lanewise("_dotpu4", "u1", dot(4), result="i4")
lanewise("_dotpsu4", "i1", dot(4), second="u1", result="i4")
lanewise("_ddotp4", "i2", lambda a, b: dot(2)(np.tile(a, 2), b), second="i1", result="i4")
for half, first in ("l", 0), ("h", 1):
    lanewise(f"_ddotp{half}2", "i2", sliding(first), saturate=True, result="i4")
    lanewise(f"_ddotp{half}2r", "i2", lambda a, b, first=first: round_off(sliding(first)(a, b), 16), saturate=True)
for kind, second in ("", "i2"), ("su", "u2"):
    lanewise(f"_dotp{kind}4h _ddotp{kind}4h", "i2", dot(4), saturate=True, second=second, result="i4")
    lanewise(f"_dotp{kind}4hll", "i2", dot(4), second=second, result="i8")
swapped(_dotprus2="_dotprsu2", _dotpnrus2="_dotpnrsu2", _dotpus4="_dotpsu4")


# Complex integers. A double holds their products of 16 bits exactly.
def numbers(values):
    return values[:, 1::2].astype(float) + 1j * values[:, ::2].astype(float)


def parts(values):
    return np.stack([values.imag, values.real], 2).reshape(len(values), -1).astype("i8").astype(object)


def complex16(names, rounding_names, function):
    def exact(a, b):
        return parts(function(numbers(a), numbers(b)))

    lanewise(names, "i2", exact, saturate=True, result="i4")
    lanewise(rounding_names, "i2", lambda a, b: round_off(exact(a, b), 15), saturate=True)


def times_matrix(row, matrix):
    return (row[:, None, ::-1] @ matrix[:, ::-1].reshape(-1, 2, 2))[:, 0, ::-1]


def complex32(sign):
    def run(a, b):
        (a_imag, a_real), (b_imag, b_real) = a.T, (b * [sign, 1]).T
        return round_off(np.stack([a_real * b_imag + a_imag * b_real, a_real * b_real - a_imag * b_imag], 1), 31)

    return run


complex16("_cmpy _dcmpy", "_cmpyr1 _dcmpyr1", np.multiply)
complex16("_dccmpy", "_dccmpyr1", lambda a, b: a * b.conj())
complex16("_cmatmpy", "_cmatmpyr1", times_matrix)
complex16("_ccmatmpy", "_ccmatmpyr1", lambda a, b: times_matrix(a.conj(), b))
lanewise("_cmpyr", "i2", lambda a, b: round_off(parts(numbers(a) * numbers(b)), 16), saturate=True)
lanewise("_cmpy32r1", "i4", complex32(1), saturate=True)
lanewise("_ccmpy32r1", "i4", complex32(-1), saturate=True)
lanewise("_crot90 _dcrot90", "i2", lambda a: parts(numbers(a) * 1j), saturate=True)
lanewise("_crot270 _dcrot270", "i2", lambda a: parts(numbers(a) * -1j), saturate=True)


# Packing
def picking(order):
    """Bytes of the result, highest first: a to d are the first operand's from its highest, and w to z the second's."""

    def run(a, b=None):
        given = np.hstack([a[:, ::-1], (a if b is None else b)[:, ::-1], np.zeros_like(a)])
        return given[:, ["abcdwxyz0".index(letter) for letter in reversed(order)]]

    return run


def on_both_registers(name):
    return lambda a, b: np.hstack(list(map(MODELS[name], np.hsplit(a, 2), np.hsplit(b, 2))))


for name, order in {
    **{"_pack2": "cdyz", "_packh2": "abwx", "_packhl2": "abyz", "_packlh2": "cdwx", "_packh4": "acwy"},
    **{"_packl4": "bdxz", "_swap2": "cdab", "_swap4": "badc", "_shlmb": "xyza", "_shrmb": "dwxy"},
    **{"_dpack2": "abwxcdyz", "_dpackx2": "yzabcdwx", "_dpacklh4": "acwybdxz"},
    **{"_unpklu4": "0c0d", "_unpkhu4": "0a0b", "_unpkbu4": "0a0b0c0d", "_unpkhu2": "00ab00cd"},
}.items():
    model(name, picking(order))
model("_spack2", lambda a, b: clipped(lanes(high_to_low(a, b), "i4"), "i2"))
model("_spacku4", lambda a, b: clipped(lanes(high_to_low(a, b), "i2"), "u1"))
model("_rpack2", lambda a, b: clipped(2 * lanes(high_to_low(a, b), "i4"), "i4")[:, [2, 3, 6, 7]])
model("_dpackl2", on_both_registers("_pack2"))
for name in ["packh2", "packhl2", "packlh2", "packl4", "packh4", "spacku4"]:
    model(f"_d{name}", on_both_registers(f"_{name}"))
lanewise("_unpkh2", "i2", lambda a: a, result="i4")
for name, count, width in ("_xpnd2", 2, 2), ("_xpnd4", 4, 1), ("_dxpnd2", 4, 2), ("_dxpnd4", 8, 1):
    model(name, lambda a, count=count, width=width: np.repeat(255 * bits(a)[:, :count], width, 1))


# Shifts and bits
def either_way(a, n):
    n = np.clip(n, -31, 31)
    return a * 2 ** (n + 31) // 2**31


def extract(dtype):
    return lambda a, left, right: wrapped(lanes(wrapped(lanes(a, "u4") << left, 4), dtype) >> right, 4)


def fill(value):
    return lambda a, low, high: from_bits(np.where((low <= np.arange(32)) & (np.arange(32) <= high), value, bits(a)))


def run_of(flags, value):
    """How many of the highest bits have that value."""
    return wrapped(np.cumprod(flags[:, ::-1] == value, 1).sum(1), 4)


def interleaved(*rows):
    return np.stack(rows, 2).reshape(len(rows[0]), -1)


def galois(a, b):
    product = 0 * a
    for _ in range(8):
        product, b = product ^ a * (b & 1), b >> 1
        a = a << 1 ^ 0x11D * (a >> 7)
    return product


def polynomial_product(a, b):
    return from_bits(np.array([np.convolve(x, y[:9])[:32] % 2 for x, y in zip(bits(a), bits(b), strict=True)]))


lanewise("_rotl", "u4", lambda a, n: (a * (2**32 + 1) << n % 32) >> 32)
lanewise("_sshvl", "i4", either_way, saturate=True)
lanewise("_sshvr", "i4", lambda a, n: either_way(a, -n), saturate=True)
lanewise("_sshl", "i4", lambda a, n: a * 2 ** (n % 64), saturate=True)
lanewise("_dshl", "u4", lambda a, n: a * 2 ** (n % 64))
lanewise("_dshr", "i4", lambda a, n: a // 2 ** (n % 64))
lanewise("_dshru", "u4", lambda a, n: a // 2 ** (n % 64))
lanewise("_shl2 _dshl2", "u2", lambda a, n: a * 2 ** (n % 32), second="u4")
lanewise("_shr2 _dshr2", "i2", lambda a, n: a // 2 ** (n % 32), second="u4")
lanewise("_shru2 _dshru2", "u2", lambda a, n: a // 2 ** (n % 32), second="u4")
for name, function in ("_ext", extract("i4")), ("_extu", extract("u4")), ("_set", fill(1)), ("_clr", fill(0)):
    model(name, lambda a, b, c, f=function: f(a, lanes(b, "u4") % 32, lanes(c, "u4") % 32))
    model(f"{name}r", lambda a, b, f=function: f(a, lanes(b, "u4") // 32 % 32, lanes(b, "u4") % 32))
model("_lmbd", lambda a, b: run_of(bits(b), 1 - bits(a)[:, :1]))
model("_norm", lambda a: run_of(bits(a)[:, :31], bits(a)[:, 31:]))
model("_lnorm", lambda a: run_of(bits(a)[:, :39], bits(a)[:, 39:40]))
model("_bitc4", lambda a: bits(a).reshape(-1, 4, 8).sum(2, dtype=np.uint8))
model("_bitr", lambda a: from_bits(bits(a)[:, ::-1]))
model("_deal", lambda a: from_bits(np.hstack([bits(a)[:, ::2], bits(a)[:, 1::2]])))
model("_shfl", lambda a: from_bits(interleaved(*np.hsplit(bits(a), 2))))
model("_shfl3", lambda a, b: from_bits(interleaved(bits(b)[:, :16], *np.hsplit(bits(a), 2)), 8))
lanewise("_land", "i4", lambda a, b: 1 * ((a != 0) & (b != 0)))
lanewise("_landn", "i4", lambda a, b: 1 * ((a != 0) & (b == 0)))
lanewise("_lor", "i4", lambda a, b: 1 * ((a != 0) | (b != 0)))
lanewise("_xorll_c", "i4", np.bitwise_xor)
lanewise("_gmpy4", "u1", galois)
model("_xormpy", polynomial_product)
