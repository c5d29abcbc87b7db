"""Images as other programs write them are read with their values and positions, and others can read ours."""

import gzip
import io
import itertools
import struct
import zlib
from pathlib import Path

import nibabel
import nrrd
import numpy
import pydicom
import pytest
import tifffile
from pydicom.dataset import Dataset, FileMetaDataset
from scipy.spatial.transform import Rotation

TO_RAS = numpy.diag([-1.0, -1, 1, 1])
DICOM_SAMPLES = Path(pydicom.__file__).parent / "data/test_files"
NIBABEL_SAMPLES = Path(nibabel.__file__).parent / "nicom/tests/data"


@pytest.fixture
def convert(build, succeed, tmp_path, monkeypatch):
    """Has twinvox read an image and write it again. Returns what it said."""
    monkeypatch.chdir(tmp_path)

    def run(name, *options, output="out.nii", code=0):
        words = ["resample", "-i", name, "-o", output, "--backend=cpu", *options]
        return succeed(build / "bin/twinvox", *words, code=code)

    return run


def result():
    """Its values, and its affine in LPS."""
    image = nibabel.load("out.nii")
    return numpy.array(image.dataobj), TO_RAS @ image.affine


def expect(values, affine):
    """The output has these values at these places, in whatever order it stores them."""
    found, placed = result()
    assert found.size == values.size
    index = numpy.indices(found.shape[:3]).reshape(3, -1)
    own = nibabel.affines.apply_affine(numpy.linalg.inv(affine) @ placed, index.T).T
    numpy.testing.assert_allclose(own, own.round(), atol=2e-3)
    numpy.testing.assert_allclose(found[tuple(index)], values[tuple(own.round().astype(int))], rtol=1e-5, atol=1e-3)


def any_volume(random, types=("u1", "i2", "u2", "i4", "f4", "f8")):
    """Stored values, and an affine with any turn, order and direction of the axes."""
    values = random.integers(0, 250, random.integers(3, 9, 3)).astype(random.choice(types))
    axes = Rotation.random(rng=random).as_matrix() * random.choice([-1, 1], 3) * random.uniform(0.3, 3, 3)
    return values, nibabel.affines.from_matvec(axes, random.uniform(-90, 90, 3))


def in_unit(affine, millimetres):
    return numpy.diag([1 / millimetres] * 3 + [1]) @ affine


def write_nifti(random, values, affine):
    unit, millimetres = [("mm", 1), ("micron", 1e-3), ("meter", 1e3)][random.integers(3)]
    kind = [nibabel.Nifti1Image, nibabel.Nifti2Image][random.integers(2)]
    image = kind(values, None, kind.header_class(endianness=random.choice(["<", ">"])), dtype=values.dtype)
    (image.set_sform if random.integers(2) else image.set_qform)(TO_RAS @ in_unit(affine, millimetres), 1)
    image.header["pixdim"][1:4] = nibabel.affines.voxel_sizes(affine) / millimetres
    image.header.set_xyzt_units(unit)
    image.header.set_slope_inter(0.5, -20)
    image.to_filename(name := random.choice(["a.nii", "a.nii.gz"]))
    return name, values * 0.5 - 20


def write_nrrd(random, values, affine):
    unit, millimetres = [("mm", 1), ("um", 1e-3), ("microns", 1e-3), ("cm", 10), ("m", 1e3)][random.integers(5)]
    space, signs = [("LPS", [1, 1, 1]), ("RAS", [-1, -1, 1]), ("LAS", [1, -1, 1])][random.integers(3)]
    own = numpy.diag([*signs, 1]) @ in_unit(affine, millimetres)
    header = {"space": space, "space origin": own[:3, 3], "space directions": own[:3, :3].T, "space units": [unit] * 3}
    header["encoding"] = random.choice(["raw", "gzip", "ascii"])
    stored = values
    if random.integers(2):
        values, place = numpy.stack([values, values[::-1]], -1), random.choice([0, 3])
        stored = numpy.moveaxis(values, 3, place)
        header["space directions"] = numpy.insert(header["space directions"], place, numpy.nan, 0)
        header["kinds"] = list(numpy.insert(["space"] * 3, place, random.choice(["list", "time"])))
    nrrd.write(name := str(random.choice(["a.nrrd", "a.nhdr"])), stored, header)
    return name, values


def write_metaimage(random, values, affine):
    unit, millimetres = [("mm", 1), ("um", 1e-3), ("cm", 10)][random.integers(3)]
    own, order = in_unit(affine, millimetres), random.choice(["<", ">"])
    spacing = nibabel.affines.voxel_sizes(own)
    names = {"u1": "UCHAR", "i2": "SHORT", "u2": "USHORT", "i4": "INT", "f4": "FLOAT", "f8": "DOUBLE"}
    fields = {"NDims": [3], "DimSize": values.shape, "ElementSpacing": spacing, "Offset": own[:3, 3]}
    fields |= {"TransformMatrix": (own[:3, :3] / spacing).T.ravel(), "DistanceUnits": [unit]}
    fields |= {"BinaryData": [True], "BinaryDataByteOrderMSB": [order == ">"]}
    fields |= {"ElementType": ["MET_" + names[values.dtype.str[1:]]], "ElementDataFile": ["LOCAL"]}
    header = "".join(f"{key} = {' '.join(map(str, row))}\n" for key, row in fields.items())
    Path("a.mha").write_bytes(header.encode() + values.astype(values.dtype.newbyteorder(order)).tobytes("F"))
    return "a.mha", values


def dataset(**elements):
    made = Dataset()
    for name, value in elements.items():
        is_real = isinstance(value, (float, numpy.ndarray))
        setattr(made, name, [f"{x:.9g}" for x in numpy.atleast_1d(value)] if is_real else value)
    return made


def save_dicom(name, pixels, elements, syntax=pydicom.uid.ExplicitVRLittleEndian, series="1.2.3"):
    """`pixels` is indexed column, row and perhaps frame."""
    elements.file_meta = FileMetaDataset()
    elements.SOPClassUID = elements.get("SOPClassUID", pydicom.uid.CTImageStorage)
    elements.SeriesInstanceUID = series
    elements.set_pixel_data(numpy.ascontiguousarray(pixels.T), "MONOCHROME2", 8 * pixels.itemsize)
    if syntax.is_compressed:
        elements.compress(syntax)
    elements.file_meta.TransferSyntaxUID = syntax
    Path(name).parent.mkdir(exist_ok=True)
    elements.save_as(name, enforce_file_format=True)


def plane_of(affine, plane):
    spacing = nibabel.affines.voxel_sizes(affine)
    return {
        "ImagePositionPatient": affine[:3, 3] + plane * affine[:3, 2],
        "ImageOrientationPatient": (affine[:3, :2] / spacing[:2]).T.ravel(),
        "PixelSpacing": spacing[1::-1],
    }


def any_dicom(random, values):
    """A type and a syntax, a stored order of the planes, and their slopes and intercepts."""
    uid, count = pydicom.uid, values.shape[2]
    syntax = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.RLELossless][random.integers(3)]
    if syntax == uid.RLELossless:
        values = numpy.tile(values, (4, 4, 1))  # GDCM 3.2 refuses an image that is smaller than RLE's header.
    order = [range(count), range(count)[::-1], random.permutation(count)][random.integers(3)]
    rescales = random.choice([1.0, 0.25, 3.0], count), random.choice([0.0, -1024.0], count)
    return values.astype(random.choice(["u1", "i2", "u2"])), syntax, list(order), *rescales


def write_dicom_slices(random, values, affine):
    values, syntax, order, slopes, intercepts = any_dicom(random, values)
    kind = [pydicom.uid.CTImageStorage, pydicom.uid.SecondaryCaptureImageStorage][random.integers(2)]
    for number, plane in enumerate(order):
        own = {"RescaleSlope": slopes[plane], "RescaleIntercept": intercepts[plane], "SOPClassUID": kind}
        save_dicom(f"series/{number}", values[..., plane], dataset(**plane_of(affine, plane), **own), syntax)
    return "series", values * slopes + intercepts


def enhanced(affine, order, slopes, intercepts):
    frames = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=plane_of(affine, plane)["ImagePositionPatient"])],
            PixelValueTransformationSequence=[dataset(RescaleSlope=slopes[plane], RescaleIntercept=intercepts[plane])],
        )
        for plane in order
    ]
    shared = dataset(
        PlaneOrientationSequence=[dataset(ImageOrientationPatient=plane_of(affine, 0)["ImageOrientationPatient"])],
        PixelMeasuresSequence=[dataset(PixelSpacing=plane_of(affine, 0)["PixelSpacing"])],
    )
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": [shared]}
    return dataset(SOPClassUID=pydicom.uid.EnhancedCTImageStorage, **groups)


def write_dicom_frames(random, values, affine):
    values, syntax, order, slopes, intercepts = any_dicom(random, values)
    save_dicom("a.dcm", values[..., order], enhanced(affine, order, slopes, intercepts), syntax)
    return "a.dcm", values * slopes + intercepts


def write_dose(random, values, affine):
    step = numpy.linalg.det(affine[:3, :3]) / numpy.prod(nibabel.affines.voxel_sizes(affine)[:2])
    own = {"GridFrameOffsetVector": step * numpy.arange(values.shape[2]), "DoseGridScaling": 0.004}
    elements = dataset(SOPClassUID=pydicom.uid.RTDoseStorage, **plane_of(affine, 0), **own)
    save_dicom("a.dcm", values.astype("u2"), elements)
    return "a.dcm", values * 0.004


WRITERS = [write_nifti, write_nrrd, write_metaimage, write_dicom_slices, write_dicom_frames, write_dose]


@pytest.mark.parametrize(("write", "seed"), list(itertools.product(WRITERS, range(12))))
def test_any_unit_frame_order_scale_and_type_is_read(convert, write, seed):
    random = numpy.random.default_rng(seed)
    values, affine = any_volume(random)
    name, meant = write(random, values, affine)
    assert "warning" not in convert(name)
    expect(meant, affine)


@pytest.mark.parametrize("seed", range(12))
def test_a_tiff_stack_has_the_scale_that_imagej_or_ome_gave_it(convert, seed):
    random = numpy.random.default_rng(seed)
    values = any_volume(random, ("u1", "u2", "f4"))[0]
    values = numpy.stack([values, values[::-1]], -1) if seed % 3 == 0 else values
    unit, millimetres = [("mm", 1), ("\u00b5m", 1e-3), ("nm", 1e-6)][random.integers(3)]
    spacing, metadata = random.uniform(0.3, 3, 3), {"axes": "TZYX"[-values.ndim :]}
    if seed % 2:
        metadata |= {"unit": unit.replace("\u00b5", "\\u00B5"), "spacing": spacing[2]}
        tifffile.imwrite("a.tif", values.T, imagej=True, resolution=1 / spacing[:2], metadata=metadata, byteorder=">")
    else:
        for axis, size in zip("XYZ", spacing, strict=True):
            metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": unit}
        tifffile.imwrite("a.tif", values.T, ome=True, metadata=metadata, photometric="minisblack", compression="zlib")
    assert "warning" not in convert("a.tif")
    expect(values, numpy.diag([*(millimetres * spacing), 1]))


@pytest.mark.parametrize(("name", "seed"), list(itertools.product(["o.nii.gz", "o.nrrd", "o.mhd", "o.tif"], range(2))))
def test_what_twinvox_writes_is_read_back(convert, name, seed):
    random = numpy.random.default_rng(seed)
    values, affine = any_volume(random, ["f4"])
    values = numpy.stack([values, -values], -1) if seed and name != "o.tif" else values
    nibabel.Nifti1Image(values, TO_RAS @ affine).to_filename("a.nii")
    convert("a.nii", output=name)
    convert(name)
    expect(values, affine)
    if name == "o.nrrd":
        stored, header = nrrd.read(name)
        assert header["space"] == "left-posterior-superior"
        numpy.testing.assert_allclose(header["space directions"][:3].T, affine[:3, :3], atol=1e-5)
        numpy.testing.assert_allclose(stored, values, atol=1e-3)


@pytest.mark.parametrize(
    "name",
    ["CT_small", "MR_small_implicit", "MR_small_bigendian", "MR_small_RLE", "image_dfl", "rtdose", "rtdose_rle"],
)
def test_real_dicom_files_have_the_values_that_pydicom_finds(convert, name):
    convert(DICOM_SAMPLES / f"{name}.dcm")
    file = pydicom.dcmread(DICOM_SAMPLES / f"{name}.dcm")
    values = pydicom.pixels.apply_rescale(file.pixel_array, file) * float(file.get("DoseGridScaling", 1))
    numpy.testing.assert_allclose(result()[0].squeeze(), values.T, rtol=1e-5, atol=1e-3)


def test_a_real_enhanced_file_lies_where_its_frames_say(convert):
    Path("a.dcm").write_bytes(gzip.decompress((NIBABEL_SAMPLES / "philips_mprage.dcm.gz").read_bytes()))
    convert("a.dcm")
    frames = pydicom.dcmread("a.dcm").PerFrameFunctionalGroupsSequence
    places = [frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames]
    found = nibabel.affines.apply_affine(result()[1], [[0, 0, plane] for plane in range(len(frames))])
    numpy.testing.assert_allclose(found, numpy.array(places, float), atol=1e-2)


def test_a_slice_takes_no_notice_of_the_detectors_spacing(convert):
    values, affine = numpy.arange(20, dtype="u2").reshape(4, 5, 1), numpy.diag([1.5, 2, 1, 1])
    save_dicom("a.dcm", values[..., 0], dataset(**plane_of(affine, 0), ImagerPixelSpacing=numpy.array([0.4, 0.4])))
    convert("a.dcm")
    expect(values, affine)


def test_a_plain_stack_that_tifffile_labels_as_channels_is_a_stack(convert):
    tifffile.imwrite("a.tif", numpy.ones((7, 5, 6), "f4"), imagej=True)
    convert("a.tif")
    assert result()[0].shape == (6, 5, 7)


def test_what_is_no_volume_is_named(convert):
    values, affine = numpy.ones((4, 5, 6), "u2"), numpy.eye(4)
    save_dicom("gap.dcm", values[..., 1:], enhanced(affine, [0, 1, 2, 4, 5], [1.0] * 6, [0.0] * 6))
    assert "frames 3 and 4 are 2 mm apart" in convert("gap.dcm", code=2)
    for plane in range(6):
        save_dicom(f"two/{plane}", values[..., plane], dataset(**plane_of(affine, plane)), series=f"1.{plane % 2}")
    assert "Series Instance UID" in convert("two", code=2)
    Path("mosaic.dcm").write_bytes(gzip.decompress((NIBABEL_SAMPLES / "siemens_dwi_0.dcm.gz").read_bytes()))
    assert "mosaic" in convert("mosaic.dcm", code=2)
    tifffile.imwrite("a.tif", numpy.stack([values, values], 1), imagej=True, metadata={"axes": "ZCYX"})
    assert "2 channels" in convert("a.tif", code=2)
    tifffile.imwrite("a.tif", values, photometric="minisblack")
    assert "states no spacing" in convert("a.tif")
    nrrd.write("a.nrrd", values, {"space": "LPS", "space directions": affine[:3, :3], "space units": ["furlong"] * 3})
    assert "furlong" in convert("a.nrrd", code=2)


def test_nifti_headers_follow_the_standard(convert):
    values = numpy.arange(60, dtype="f4").reshape(3, 4, 5)
    image = nibabel.Nifti1Image(values, None)
    image.set_qform(numpy.diag([2.0, 3, 4, 1]), 1)
    stored = bytearray(image.to_bytes())
    struct.pack_into("<f", stored, 80, -2)  # pixdim[1]
    struct.pack_into("<f", stored, 108, 0)  # vox_offset
    Path("a.nii").write_bytes(stored)
    convert("a.nii")
    expect(values, TO_RAS @ numpy.diag([2.0, 3, 4, 1]))

    sheared = nibabel.affines.from_matvec([[1, 0, 0], [0, 1, 0.4], [0, 0, 1]])
    nibabel.Nifti1Image(values, sheared).to_filename("a.nii")
    convert("a.nii")
    assert nibabel.load("out.nii").header["qform_code"] == 0
    expect(values, TO_RAS @ sheared)

    nibabel.Nifti2Image(numpy.ones((40000, 1, 2), "f4"), numpy.eye(4)).to_filename("a.nii")
    convert("a.nii")
    assert Path("out.nii").read_bytes()[4:12] == b"n+2\0\r\n\x1a\n"


def test_flirt_counts_in_pixdim(convert):
    values = numpy.random.default_rng(1).uniform(size=(5, 6, 7)).astype("f4")
    fixed = nibabel.Nifti1Image(values, numpy.diag([-2.0, 2, 2, 1]))
    fixed.to_filename("fixed.nii")
    fixed.header.set_sform(numpy.diag([-2.4, 2.2, 1.8, 1]), 2)
    nibabel.Nifti1Image(values, None, fixed.header).to_filename("moving.nii")
    numpy.savetxt("same.mat", numpy.eye(4))
    convert("moving.nii", "--like", "fixed.nii", "-t", "same.mat")
    numpy.testing.assert_allclose(result()[0], values, atol=1e-4)


def test_a_compressed_output_is_one_gzip_member(convert):
    values = numpy.random.default_rng(1).integers(0, 2**24, (128, 128, 100)).astype("f4")
    values[..., 30:60] = 0
    nibabel.Nifti1Image(values, numpy.eye(4)).to_filename("a.nii")
    convert("a.nii", "--interpolation", "nearest", output="out.nii.gz")
    packed, decoder = Path("out.nii.gz").read_bytes(), zlib.decompressobj(31)
    assert decoder.decompress(packed)[352:] == values.tobytes("F")
    assert decoder.eof
    assert not decoder.unused_data
    # The BIDS validator reads this much.
    assert len(zlib.decompressobj(31).decompress(packed[:1024])) >= 540


@pytest.mark.parametrize(("member_bytes", "level"), [(700, 9), (65280, 1), (1 << 20, 0), (1 << 30, 6)])
def test_gzip_as_any_compressor_writes_it(convert, member_bytes, level):
    """In members of any size, each with a name, and followed by the padding of a tape block."""
    values = numpy.random.default_rng(level).integers(0, 3000, (110, 100, 70)).astype("f4")
    plain, packed = nibabel.Nifti1Image(values, numpy.eye(4)).to_bytes(), io.BytesIO()
    for start in range(0, len(plain), member_bytes):
        with gzip.GzipFile("n" * (start % 41), "wb", level, packed, 0) as member:
            member.write(plain[start : start + member_bytes])
    whole = packed.getvalue()
    Path("in.nii.gz").write_bytes(whole + bytes(100))
    convert("in.nii.gz", "--interpolation=nearest")
    assert numpy.array_equal(result()[0], values)

    for end in len(whole) - 3, len(whole) // 2:
        Path("in.nii.gz").write_bytes(whole[:end])
        assert "truncated" in convert("in.nii.gz", code=2)
    Path("in.nii.gz").write_bytes(whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:])
    assert "damaged" in convert("in.nii.gz", code=2)
