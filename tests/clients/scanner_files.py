"""Writes small scans as scanners and beamlines lay them out. Each writer returns the file that -g takes."""

import struct
from pathlib import Path

import h5py
import numpy
import tifffile

VIEWS, ROWS, COLUMNS = 12, 20, 24
_random = numpy.random.default_rng(1)
COUNTS = _random.integers(2000, 9000, (VIEWS, ROWS, COLUMNS)).astype("u2")
FLATS = _random.integers(9000, 12000, (4, ROWS, COLUMNS)).astype("u2")
DARKS = _random.integers(100, 200, (2, ROWS, COLUMNS)).astype("u2")
SHIFTS = _random.uniform(-1, 1, (2, VIEWS)).astype("f4")
HALF_TURN = 15 * numpy.arange(VIEWS) + _random.uniform(0, 5, VIEWS).round(2)
TURN = 2 * HALF_TURN


def exchange(name="a.h5", data=COUNTS, **storage):
    with h5py.File(name, "w", libver=storage.pop("libver", None), userblock_size=storage.pop("user", None)) as file:
        file.create_dataset("exchange/data", data=data, **storage)
        file["exchange/data_white"], file["exchange/data_dark"], file["exchange/theta"] = FLATS, DARKS, HALF_TURN
        file["measurement/instrument/detector/actual_pixel_size_x"] = 500
    return name


# Darks, two flats, the views with an invalid frame among them, two flats, and a view for alignment.
FRAMES = numpy.concatenate([DARKS, FLATS[:2], COUNTS[:5], DARKS[:1], COUNTS[5:], FLATS[2:], COUNTS[:1]])
KEYS = numpy.repeat([2, 1, 0, 3, 0, 1, -1], [2, 2, 5, 1, 7, 2, 1])
FRAME_ANGLES = numpy.zeros(len(KEYS))
FRAME_ANGLES[KEYS == 0] = HALF_TURN


def nxtomo(name="a.nx", entry="entry0000"):
    """As at ESRF, with the frames dealt out to two files: one plain, and one compressed."""
    Path("raw").mkdir(exist_ok=True)
    layout = h5py.VirtualLayout(FRAMES.shape, "u2")
    for part, storage in enumerate([{}, {"compression": "gzip", "chunks": (3, ROWS, COLUMNS)}]):
        with h5py.File(f"raw/{part}.h5", "w") as file:
            layout[part::2] = h5py.VirtualSource(file.create_dataset("frames", data=FRAMES[part::2], **storage))
    with h5py.File(name, "a") as file:
        file[f"{entry}/definition"] = "NXtomo"
        file.create_dataset(f"{entry}/sample/rotation_angle", data=numpy.radians(FRAME_ANGLES)).attrs["units"] = "rad"
        file.create_dataset(f"{entry}/beam/incident_energy", data=19000).attrs["units"] = "eV"
        detector = file.create_group(f"{entry}/instrument/detector")
        detector.create_virtual_dataset("data", layout)
        detector["image_key"], detector["image_key_control"] = KEYS.clip(0).astype(float), KEYS
        detector["x_rotation_axis_pixel_position"] = 12.25
        detector.create_dataset("x_pixel_size", data=500).attrs["units"] = "µm"
        detector.create_dataset("y_pixel_size", data=[5e-4]).attrs["units"] = numpy.bytes_("m")
        detector.create_dataset("distance", data=numpy.nan).attrs["units"] = "undefined"
    return name


def compound(name, streams):
    """With sectors of 512 bytes, in a shuffled order."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    sectors, table, small, small_table = {}, [free] * 512, bytearray(), []
    order = iter(4 + numpy.random.default_rng(2).permutation(500))

    def chain(content):
        numbers = [int(next(order)) for _ in range(0, len(content), 512)]
        for at, number in enumerate(numbers):
            sectors[number], table[number] = content[512 * at :][:512], [*numbers, end][at + 1]
        return numbers[0]

    def put(content):
        if len(content) >= 4096:
            return chain(content)
        first, count = len(small_table), -(-len(content) // 64)
        small_table.extend([*range(first + 1, first + count), end])
        small.extend(content.ljust(64 * count, b"\0"))
        return first

    def entry(label, kind, following, child, start=0, size=0):
        label = f"{label}\0".encode("utf-16-le")
        return struct.pack("<64sHBBIII36xIQ", label, len(label), kind, 1, free, following, child, start, size)

    entries, last_storage = [], free
    for storage in {path.split("/")[0]: 0 for path in streams}:
        last = free
        for path, value in streams.items():
            if path.startswith(storage + "/"):
                entries.append(entry(path.split("/")[1], 2, last, free, put(value.tobytes()), value.nbytes))
                last = len(entries)
        entries.append(entry(storage, 1, last_storage, last))
        last_storage = len(entries)
    directory = chain(entry("Root Entry", 5, free, last_storage, chain(bytes(small)), len(small)) + b"".join(entries))
    small_start = chain(numpy.array(small_table + [free] * (-len(small_table) % 128), "<u4").tobytes())
    table[:4] = [0xFFFFFFFD] * 4
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H10x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<8I", 4, directory, 0, 4096, small_start, -(-len(small_table) // 128), end, 0)
    header += numpy.array([0, 1, 2, 3] + [free] * 105 + table, "<u4").tobytes()
    body = [sectors.get(number, b"").ljust(512, b"\0") for number in range(4, max(sectors) + 1)]
    Path(name).write_bytes(header + b"".join(body))
    return name


def tall(images):
    """Large enough for sectors of their own in a compound file."""
    return numpy.tile(images, (5, 1))


def zeiss(name="a.txrm", **changes):
    whole = {"ImageWidth": COLUMNS, "ImageHeight": 5 * ROWS, "NoOfImages": VIEWS, "DataType": 5, "XrayGeometry": 1}
    real = {"Angles": [*TURN, 0], "PixelSize": 250, "StoRADistance": [-100] * VIEWS, "DtoRADistance": [100] * VIEWS}
    streams = {f"ImageInfo/{key}": numpy.array(value, "<i4") for key, value in (whole | changes).items()}
    streams |= {f"ImageInfo/{key}": numpy.array(value, "<f4") for key, value in real.items()}
    streams |= {f"ImageData1/Image{number}": tall(image) for number, image in enumerate(COUNTS, 1)}
    streams |= {f"MultiReferenceData/Image{number}": tall(flat).astype("f4") for number, flat in enumerate(FLATS, 1)}
    streams |= {"Alignment/X-Shifts": SHIFTS[0], "Alignment/Y-Shifts": SHIFTS[1]}
    return compound(name, streams | {"ReconSettings/CenterShift": numpy.float32(1.5)})


def ini(name, text, pattern, images, first):
    for number, image in enumerate(images, first):
        tifffile.imwrite(pattern % number, image)
    Path(name).write_bytes(text.replace("; ", "\r\n").encode("latin-1"))
    return name


def bruker(name="b2.log"):
    tifffile.imwrite("b2_arc.tif", COUNTS[0])
    text = (
        "[System]; Camera Pixel Size (um)=  250.00; [Acquisition]; Data directory=D:\\Gerät; Filename Prefix=b2; "
        f"Number Of Files=  {VIEWS + 1}; Number of Rows=  {ROWS}; Number of Columns=  {COLUMNS}; Camera binning=2x2; "
        "Object to Source (mm)=100.0; Camera to Source (mm)=200.0; Image Pixel Size (um)=251.; "
        "Reference Intensity=9500; Rotation Step (deg)=18.500; Rotation Direction=CW; Scanning Trajectory=ROUND; "
    )
    return ini(name, text, "b2%04d.tif", COUNTS, 0)


def waygate(name="w 1.pca"):
    lines = [f"{number}\t{angle:.3f}\t\t2020-01-31 10:00:00" for number, angle in enumerate([*TURN, 360], 1)]
    Path(name).with_suffix(".pcp").write_text("\n".join(["ImgNr\tRotPos\tU\tTime", *lines, ""]))
    text = (
        "[Geometry]; FDD=200.0; FOD=100.0; VoxelSizeX=0.25; VoxelSizeY=0.25; CalibValue=-1.25; cx=11.5; cy=10.5; "
        f"[CalibValue]; NumberImages=18; [CT]; NumberImages={VIEWS}; RotationSector=360.0; "
        f"[Image]; DimX={COLUMNS}; DimY={ROWS}; FreeRay=9500; [Detector]; PixelsizeX=0.1; [Helixscan]; Active=0; "
    )
    return ini(name, text, Path(name).stem + "%05d.tif", [*COUNTS, COUNTS[0]], 1)


def edf(name, *frames):
    kinds = {"u2": "UnsignedShort", "i4": "SignedLong", "f4": "FloatValue"}
    with open(name, "wb") as file:
        for frame in frames:
            order = "HighByteFirst" if frame.dtype.byteorder == ">" else "LowByteFirst"
            header = f"{{\nByteOrder = {order} ;\nDataType = {kinds[frame.dtype.str[1:]]} ;\n"
            header += f"Dim_1 = {frame.shape[1]} ;\nDim_2 = {frame.shape[0]} ;\nSize = {frame.nbytes} ;\n"
            file.write(f"{header:<510}}}\n".encode() + frame.tobytes())
    return name
