"""Which images `dwi --bids` corrects together, which give the field, and what it says of the rest."""

import json
from pathlib import Path

import numpy
import pytest
from series import read, write


def path_of(name, subject="01"):
    *folders, name = name.split("/")
    return Path("raw", f"sub-{subject}", *folders, "_".join([f"sub-{subject}", *folders[:-1], name]))


class DataSet:
    def __init__(self, twinvox, series):
        self.twinvox, (self.ap, self.pa) = twinvox, series.halves()
        Path("raw").mkdir()
        Path("raw/dataset_description.json").write_text("{}")

    def add(self, name, series=None, subject="01", **sidecar):
        """Such as dwi/dir-AP_dwi, or ses-1/fmap/dir-PA_epi."""
        series = series or (self.pa if "dir-PA" in name else self.ap)
        tables = sidecar.pop("tables", name.endswith("dwi"))
        (series if name.endswith("dwi") else series[0]).store(path_of(name, subject), tables, **sidecar)

    def add_run(self, run, by_identifier):
        """Returns what ties another image to it."""
        if by_identifier:
            self.add(f"dwi/run-{run}_dwi", B0FieldSource=f"shim{run}")
            return {"B0FieldIdentifier": f"shim{run}"}
        self.add(f"dwi/run-{run}_dwi")
        return {"IntendedFor": f"dwi/sub-01_run-{run}_dwi.nii"}

    def add_map(self, name, hz, **sidecar):
        """Such as fmap/run-1. The field rises by `hz` from slice to slice."""
        start = path_of(name)
        write(f"{start}_fieldmap.nii", hz * numpy.indices(self.ap.mask.shape)[2], self.ap.affine)
        Path(f"{start}_fieldmap.json").write_text(json.dumps({"Units": "Hz"} | sidecar))

    def slopes(self):
        """For each output's entities after the subject: the `hz` of the map that gave its field."""
        found = dict.fromkeys(self.correct())
        for path in Path("out").glob("sub-*/**/*_desc-preproc_fieldmap.nii"):
            found[path.name[7:].split("desc-")[0].rstrip("_")] = round(numpy.median(numpy.diff(read(path))))
        return found

    def correct(self, *words, code=0):
        """For each output's entities after the subject: the files that it kept, and those that served its field."""
        self.said = self.twinvox("dwi", "--bids", "raw", "out", *words, "--eddy-options=--niter=1", code=code)
        self.summary = json.loads(Path("out/batch/summary.json").read_text())["jobs"]
        self.warnings = "\n".join(warning for job in self.summary for warning in job["warnings"])
        found = {}
        for path in Path("out").glob("sub-*/**/*_desc-preproc_dwi.json"):
            used = json.loads(path.read_text())["series"]
            names = [[Path(one["file"]).stem[7:] for one in used if one["kept"] == kept] for kept in (True, False)]
            found[path.name[7:].split("desc-")[0].rstrip("_")] = tuple(names)
        return found


@pytest.fixture
def study(twinvox, head):
    return DataSet(twinvox, head("--both-polarities", field=40, directions=7, size="22,26,18", voxel=8))


@pytest.mark.parametrize("by_identifier", [True, False])
def test_each_run_gets_its_own_field(study, by_identifier):
    for run in 1, 2:
        tie = study.add_run(run, by_identifier)
        study.add(f"fmap/dir-PA_run-{run}_epi", **tie)
    study.add("dwi/run-3_dwi")
    assert study.correct() == {
        "run-1": (["run-1_dwi"], ["dir-PA_run-1_epi"]),
        "run-2": (["run-2_dwi"], ["dir-PA_run-2_epi"]),
        "run-3": (["run-3_dwi"], []),
    }
    assert ["distortion stays" in str(job["warnings"]) for job in study.summary] == [False, False, True]


@pytest.mark.parametrize("by_identifier", [True, False])
def test_each_run_gets_its_own_map(study, by_identifier):
    for run in 1, 2:
        tie = study.add_run(run, by_identifier)
        study.add_map(f"fmap/run-{run}", run, **tie)
    study.add("dwi/run-3_dwi")
    assert study.slopes() == {"run-1": 1, "run-2": 2, "run-3": None}


@pytest.mark.parametrize("is_also_intended", [True, False])
def test_each_session_gets_its_own_map_of_a_repeated_identifier(study, is_also_intended):
    for k in 1, 2:
        tie = {"IntendedFor": f"ses-{k}/dwi/sub-01_ses-{k}_dwi.nii"} if is_also_intended else {}
        study.add(f"ses-{k}/dwi/dwi", B0FieldSource="gre")
        study.add_map(f"ses-{k}/fmap/acq-gre", k, B0FieldIdentifier="gre", **tie)
    assert study.slopes() == {"ses-1": 1, "ses-2": 2}
    assert not study.warnings


def test_the_map_that_a_series_names_goes_before_one_that_names_it(study):
    for run in 1, 2:
        study.add(f"dwi/run-{run}_dwi", B0FieldSource="named")
    study.add_map("fmap/run-1", 1, IntendedFor="dwi/sub-01_run-1_dwi.nii")
    study.add_map("fmap/run-2", 2, B0FieldIdentifier="named")
    assert study.slopes() == {"": 2}
    assert "run-1_fieldmap.nii is not used" in study.warnings


def test_a_pair_that_is_intended_crosswise_is_one_field(study):
    for own, other in ("AP", "PA"), ("PA", "AP"):
        study.add(f"dwi/dir-{own}_dwi")
        study.add(f"fmap/dir-{own}_epi", IntendedFor=[f"bids::sub-01/dwi/sub-01_dir-{other}_dwi.nii.gz"])
    assert study.correct() == {"": (["dir-AP_dwi", "dir-PA_dwi"], ["dir-AP_epi", "dir-PA_epi"])}
    assert not study.warnings


def test_an_identifier_that_every_session_repeats(study):
    for session in "ses-1", "ses-2":
        study.add(f"{session}/dwi/dwi", B0FieldSource="pepolar")
        study.add(f"{session}/fmap/dir-PA_epi", B0FieldIdentifier="pepolar")
    assert study.correct() == {name: ([f"{name}_dwi"], [f"{name}_dir-PA_epi"]) for name in ("ses-1", "ses-2")}


def test_series_that_measure_each_others_field_are_joined(study):
    study.add("dwi/dir-AP_dwi", B0FieldIdentifier="ap", B0FieldSource="pa")
    study.add("dwi/dir-PA_dwi", B0FieldIdentifier="pa", B0FieldSource="ap")
    for direction in "AP", "PA":
        study.add(f"fmap/acq-func_dir-{direction}_epi")
    assert study.correct() == {"": (["dir-AP_dwi", "dir-PA_dwi"], [])}


def test_any_image_of_the_subject_may_carry_the_identifier(study):
    study.add("ses-1/dwi/dwi", B0FieldSource="pair")
    study.add("ses-1/dwi/dir-AP_sbref", B0FieldIdentifier="pair")
    study.add("ses-2/fmap/dir-PA_epi", B0FieldIdentifier=["pair", "other"])
    study.add("ses-1/fmap/dir-PA_epi", IntendedFor=[])
    assert study.correct() == {"ses-1": (["ses-1_dwi"], ["ses-1_dir-AP_sbref", "ses-2_dir-PA_epi"])}
    assert not study.warnings


@pytest.mark.parametrize(
    ("names", "sidecars"),
    [
        (["run-1", "run-2"], [{"MultipartID": "a"}, {"MultipartID": "b"}]),
        (["rec-norm", "rec-orig"], [{}, {}]),
        (["echo-1", "echo-2"], [{}, {}]),
    ],
)
def test_other_scans_and_versions_stay_apart(study, names, sidecars):
    for name, sidecar in zip(names, sidecars, strict=True):
        study.add(f"dwi/{name}_dwi", **sidecar)
    study.add("dwi/acq-rev_dir-PA_dwi", study.pa[0], **sidecars[0])
    found = study.correct()
    assert sorted(kept for kept, _ in found.values()) == [[f"{name}_dwi"] for name in names]
    assert all(field == ["acq-rev_dir-PA_dwi"] for _, field in found.values())


def test_reversed_series_on_two_grids_serve_each_other(study):
    study.add("dwi/dir-AP_dwi")
    study.add("dwi/dir-PA_dwi", study.pa.changed(values=study.pa.values[:, :, :-1]))
    assert study.correct() == {"dir-AP": (["dir-AP_dwi"], ["dir-PA_dwi"]), "dir-PA": (["dir-PA_dwi"], ["dir-AP_dwi"])}
    corrected = read("out/sub-01/dwi/sub-01_dir-AP_desc-preproc_dwi.nii")
    assert study.ap.error(corrected) < study.ap.error(study.ap.values) / 2


@pytest.mark.parametrize(
    ("name", "sidecar", "cause"),
    [
        ("fmap/phasediff", {"IntendedFor": "dwi/sub-01_dir-AP_dwi.nii"}, "phasediff.nii is not used"),
        ("fmap/fieldmap", {}, "has no Units"),
        ("fmap/dir-PA_epi", {"IntendedFor": "dwi/sub-01_dwi.nii"}, "names sub-01_dwi.nii, which is not there"),
        ("fmap/dir-PA_epi", {"IntendedFor": []}, "epi.nii is not used"),
        ("fmap/dir-PA_epi", {"B0FieldIdentifier": "pair"}, "epi.nii is not used"),
        ("dwi/dir-AP_dwi", {"B0FieldSource": "lost"}, "B0FieldSource 'lost'"),
        ("dwi/dir-PA_dwi", {"tables": False}, "has no .bval"),
    ],
)
def test_what_is_left_unused_is_in_the_log_and_the_summary(study, name, sidecar, cause):
    study.add("dwi/dir-AP_dwi")
    study.add(name, **sidecar)
    for status in "done", "skipped":
        study.correct()
        assert study.summary[0]["status"] == status
        assert cause in study.warnings
        assert cause in study.said.warnings
    assert cause in Path(study.summary[0]["log"]).read_text()


def test_maps_of_the_scanner_and_complex_parts(study):
    study.add("dwi/dwi", ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "NONE"])
    trace = study.ap[:2].changed(bvecs=numpy.zeros((3, 2)))
    study.add("dwi/acq-trace_dwi", trace, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "TRACEW"])
    for part in "real", "imag":
        study.add(f"dwi/part-{part}_dwi", subject="02")
    assert study.correct(code=2) == {"": (["dwi"], [])}
    assert "no part-mag image" in study.summary[1]["message"]


@pytest.mark.parametrize("flag", ["--participant-label", "--participant_label"])
def test_the_command_line_of_a_bids_app(study, flag):
    for subject in "01", "02", "03":
        study.add("dwi/dwi", subject=subject)
    Path("out").mkdir()
    Path("out/.bidsignore").write_text("mine\nbatch")
    study.correct("participant", flag, "01", "03")
    assert [job["name"] for job in study.summary] == ["sub-01", "sub-03"]
    assert Path("out/.bidsignore").read_text().split()[::5] == ["mine", "*_desc-preproc_fieldmap.*"]
