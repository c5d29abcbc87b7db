"""The types of the keyword options, for type checkers. A test holds their names to the library's."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

File = str | PathLike[str]
Numbers = float | Sequence[float]
Counts = int | Sequence[int]
Array = Any
"""An array or an image; for a scan in files, the name of a file."""


class Orbit(TypedDict, total=False):
    first_angle: float
    arc: float
    sid: float
    sdd: float
    proj_iso_x: float
    proj_iso_y: float
    source_x: float
    source_y: float
    out_angle: float
    in_angle: float
    rad_cyl: float
    feed: float
    parallel: bool


class Corrections(TypedDict, total=False):
    lowercrop: Counts
    uppercrop: Counts
    radius: Counts
    binning: Counts
    multiplier: float
    spr: float
    nonneg: float
    airthres: float
    i0: float
    idark: float
    zingers: float
    paganin: float
    energy: float
    propagation: float
    hardening: float
    flat: Array
    flat_after: Array
    dark: Array
    rings: int
    bad_pixels: bool
    partial_rings: bool
    drift: bool
    nolineint: bool
    wpc: Numbers


class Reading(Corrections, total=False):
    geometry: File
    path: File
    angles: File
    entry: str
    regexp: str
    patient_position: str
    sid: float
    sdd: float
    arc: float
    first_angle: float
    proj_iso_x: float
    proj_iso_y: float
    in_angle: float
    axis_column: float
    submatch: int
    component: int
    parallel: bool
    nsort: bool
    sinogram: bool
    neworigin: Numbers
    newspacing: Numbers
    newdirection: Numbers


class _Reconstruction(Corrections, total=False):
    calibrate: bool
    fov_mask: bool
    nodisplaced: bool
    hounsfield: float


class Fdk(_Reconstruction, total=False):
    method: Literal["direct", "fourier"]
    hann: float
    hannY: float
    pad: float
    short: float
    filter: str | tuple[str, float]
    displaced_weights: Literal["fov", "basic"]


class _Solver(_Reconstruction, total=False):
    iterations: int
    start: Array
    overhang: Literal["solve", "ignore"]


class Sart(_Solver, total=False):
    lambda_: float
    tv: float
    divisionthreshold: float
    nprojpersubset: int
    reset_nesterov: int
    positivity: bool


class Cg(_Solver, total=False):
    tikhonov: float
    gamma: float
    tv: float
    tv_smoothing: float
    weights: Array
    regweights: Array
    mask: Array


class Mbir(_Solver, total=False):
    strength: float
    tolerance: float
    weights: Array


class Topup(TypedDict, total=False):
    config: File
    warpres: Numbers
    fwhm: Numbers
    lambda_: Numbers
    subsamp: Counts
    miter: Counts
    estmov: Counts
    minmet: Counts
    ssqlambda: bool
    scale: bool
    regrid: bool
    regmod: str
    numprec: str
    interp: str
    splineorder: int


class ApplyTopup(TypedDict, total=False):
    method: Literal["lsr", "jac"]
    interp: Literal["spline", "trilinear"]


class Eddy(TypedDict, total=False):
    mask: Array
    field: Array
    flm: str
    slm: str
    b0_flm: str
    b0_slm: str
    offset_model: str
    interp: str
    extrap: str
    covfunc: str
    hpcf: str
    ol_type: str
    ol_ss: str
    s2v_interp: str
    resamp: str
    iterations: int
    ref_scan_no: int
    nvoxhp: int
    initrand: int
    ol_nvox: int
    ol_ec: int
    mb: int
    mb_offs: int
    mporder: int
    s2v_niter: int
    mbs_niter: int
    ff: float
    b_range: float
    ol_nstd: float
    mbs_lambda: float
    mbs_ksp: float
    lsr_lambda: float
    fwhm: Numbers
    s2v_lambda: Numbers
    s2v_fwhm: Numbers
    dont_sep_offs_move: bool
    dont_peas: bool
    b0_peas: bool
    b0_only: bool
    dwi_only: bool
    fep: bool
    repol: bool
    ol_pos: bool
    ol_sqr: bool
    rep_noise: bool
    estimate_move_by_susceptibility: bool
    dont_mask_output: bool
    epvalid: bool
    cnr_maps: bool
    residuals: bool


class Denoise(TypedDict, total=False):
    mask: Array
    noise: Array
    pe: str


class Degibbs(TypedDict, total=False):
    slice_axis: Literal["i", "j", "k"]
    partial_fourier: Literal["i", "j", "k"]


class BiasField(TypedDict, total=False):
    mask: Array
    levels: int


class Tensor(TypedDict, total=False):
    mask: Array
    max_b: float


class FieldMap(TypedDict, total=False):
    mask: Array
    magnitude: Array
    second_phase: Array
    echo_times: Numbers
    phase_range: Numbers
    units: str


class Dwi(FieldMap, total=False):
    fieldmap: Array
    full: bool
    skip: str | Sequence[str]
    anat: Array
    voxel: float
    field: Array
    field_only: int
    keep_outliers: bool


class Resample(TypedDict, total=False):
    interpolation: Literal["linear", "spline", "nearest"]
    fill: float


class Register(Resample, total=False):
    fixed_mask: Array
    moving_mask: Array
    fixed_padding: float
    moving_padding: float
    search: float
    model: Literal["rigid", "affine", "deformable"]
    metric: Literal["mi", "correlation", "squares"]
    iterations: int
    smoothness: float
    contrast: Literal["same", "different"]
