"""Image files as the inputs of `ferrule run` and `ferrule bench`."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

# Smooth, so that JPEG keeps it, and different in every direction and channel.
ROWS, COLUMNS = np.mgrid[:24, :41]
PICTURE = Image.fromarray(np.uint8(np.dstack([ROWS * 9, COLUMNS * 5, 250 - ROWS - COLUMNS * 2])))
IMAGE_WIDTH, ORIENTATION = 0x0100, 0x0112


@pytest.fixture
def run(cli, identity_model, tmp_path):
    """What a model of this input is fed from the file."""

    def run(file, *flags, axes="[n, h, w, 3]", type_name="uint8"):
        process = cli("run", identity_model(type_name, axes), file, "-o", "y.npz", *flags)
        assert (process.returncode, process.stderr) == (0, "")
        return np.load(tmp_path / "y.npz")["y"]

    return run


@pytest.fixture
def png(tmp_path):
    PICTURE.save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *(("png", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *(("bmp", mode) for mode in ("RGB", "RGBA", "L", "P", "1")),
        *(("jpg", mode) for mode in ("RGB", "L", "CMYK")),
    ],
)
def test_each_kind_of_file_is_read_as_pillow_reads_it(run, tmp_path, suffix, mode):
    path = tmp_path / f"picture.{suffix}"
    PICTURE.convert(mode).save(path, quality=95, subsampling=0, progressive=mode == "L")
    expected = np.array(Image.open(path).convert("RGB"), int)
    assert_allclose(run(path)[0], expected, 0, 2 if suffix == "jpg" else 0)


def test_sixteen_bits_become_eight(run, tmp_path):
    Image.fromarray(np.uint16(COLUMNS * 5 * 257)).save(tmp_path / "deep.png")
    assert_array_equal(run("deep.png")[0], np.dstack([COLUMNS * 5] * 3))


@pytest.mark.parametrize("orientation", range(10))
def test_a_photograph_is_turned_upright(run, tmp_path, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[IMAGE_WIDTH] = 3
    exif[ORIENTATION] = orientation
    PICTURE.save(tmp_path / "turned.JPG", exif=exif, subsampling=0)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "turned.JPG"))
    assert_allclose(run("turned.JPG")[0], np.array(expected, int), 0, 2)


def test_a_photograph_with_stray_bytes_and_coarse_colour_is_read(run, tmp_path):
    path = tmp_path / "stray.jpg"
    PICTURE.save(path, subsampling="4:2:0")
    expected = np.array(Image.open(path), int)
    path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"\0\0\xff\xda"))
    assert_allclose(run(path)[0], expected, 0, 2)


def bmp(bits, rows, height=2, compression=0, table=b""):
    """Two pixels wide. The table is a palette, or masks."""
    header = struct.pack("<IiiHHI20x", 40, 2, height, 1, bits, compression) + table
    pixels = b"".join(row.ljust(4, b"\0") for row in rows)
    return b"BM" + struct.pack("<8xI", 14 + len(header)) + header + pixels


RED, GREEN, BLUE, WHITE = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]
PALETTE = b"".join(bytes([*color[::-1], 0]) for color in (RED, GREEN, BLUE, WHITE))


@pytest.mark.parametrize(
    "contents",
    [
        bmp(4, [b"\x23", b"\x01"], table=PALETTE),
        bmp(8, [b"\0\1", b"\2\3"], height=-2, table=PALETTE),
        bmp(16, [b"\x1f\0\xff\x7f", b"\0\x7c\xe0\3"]),
        bmp(16, [b"\x1f\0\xff\xff", b"\0\xf8\xe0\7"], 2, 3, struct.pack("<3I", 63488, 2016, 31)),
    ],
    ids=["4 bits", "top row first", "16 bits", "masks"],
)
def test_the_rarer_kinds_of_bmp_are_read(run, tmp_path, contents):
    (tmp_path / "rare.bmp").write_bytes(contents)
    assert_array_equal(run("rare.bmp")[0], [[RED, GREEN], [BLUE, WHITE]])


def test_an_image_takes_the_inputs_size_layout_and_batch(run, png):
    expected = np.array(PICTURE.resize((10, 8), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
    assert_allclose(run(png, axes="[2, 3, 8, 10]", type_name="float"), [expected] * 2, 0, 1)
    gray = run(png, axes="[1, h, w]", type_name="float")
    assert_allclose(gray[0], np.array(PICTURE.convert("L")), 0, 1)


def test_flags_normalise_the_channels(run, png):
    flags = ["--reverse_input_channels", "--mean_values", "x[1,2,3]", "--scale_values", "[255]"]
    actual = run(png, *flags, "--op", "FP16", axes="[1, 3, h, w]", type_name="float")
    expected = (np.array(PICTURE)[..., ::-1] - [1, 2, 3]) / 255
    assert actual.dtype == np.float16
    assert_allclose(actual[0].transpose(1, 2, 0), expected, 1e-3, 1e-6)


def test_bench_takes_a_folder_of_images(cli, identity_model, tmp_path):
    (tmp_path / "photos").mkdir()
    PICTURE.save(tmp_path / "photos" / "a.jpeg")
    PICTURE.resize((16, 12)).save(tmp_path / "photos" / "b.bmp")
    model = identity_model("float", "[n, 3, h, w]")
    flags = ["-i", "photos", "-b", "2", "-ip", "u8", "--scale_values", "[255]", "-niter", "4"]
    process = cli("bench", "-m", model, *flags)
    assert process.returncode == 0, process.stderr
    for text in ("x : u8 /", "x[2,3,24,41]", "x[2,3,12,16]"):
        assert text in process.stdout


def png_that_claims(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b"\0")) + chunk(b"IEND")


def test_a_bad_image_is_named(cli_error, identity_model, tmp_path, png):
    model = identity_model("float", "[1, 3, h, w]")
    PICTURE.save(tmp_path / "moving.gif")
    (tmp_path / "huge.png").write_bytes(png_that_claims(20_000))
    assert "'moving.gif': an image must be a JPEG, PNG or BMP" in cli_error(
        "run", model, "moving.gif"
    )
    assert "20000 by 20000 pixels, and the limit" in cli_error("run", model, "huge.png")
    assert "not that of an image" in cli_error("run", identity_model("float", "[1, 64]"), png)
    assert "'x' is not a number" in cli_error("run", model, png, "--mean_values", "[x]")


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
def test_a_file_that_is_cut_short_is_refused(cli_error, identity_model, tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "is cut short" in cli_error("run", identity_model("float", "[1, 3, h, w]"), path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (bmp(8, [b"\0\4"] * 2, table=PALETTE), "not in the palette"),
        (bmp(8, [b"\0\1"] * 2, compression=1, table=PALETTE), "must not be compressed"),
        (bmp(7, []), "cannot have 7 bits"),
        (bmp(16, [], compression=3, table=bytes(12)), "a colour has no bits"),
        (bmp(24, [], height=0), "holds no picture"),
        (bmp(24, [], height=-(2**31)), "and the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_bmp_is_refused(cli_error, identity_model, tmp_path, contents, cause):
    (tmp_path / "bad.bmp").write_bytes(contents)
    assert cause in cli_error("run", identity_model("float", "[1, 3, h, w]"), "bad.bmp")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_file_that_has_lost_its_middle_is_refused(cli_error, identity_model, tmp_path, suffix):
    path = tmp_path / f"holed.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:1000] + path.read_bytes()[2000:])
    assert path.name in cli_error("run", identity_model("float", "[1, 3, h, w]"), path)
