"""The Projector as a linear operator."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import twinvox as tv
from support import difference


@pytest.mark.parametrize("model", ["joseph", "footprint"])
@pytest.mark.parametrize("seed", range(6))
def test_the_transpose_is_exact(backend, model, seed):
    random = np.random.default_rng(seed)
    beam = {"parallel": True} if seed % 3 == 0 else {"sid": 90, "sdd": 140}
    geometry = tv.ct.Geometry.circular(
        11, random.integers(1, 30, 2), random.uniform(0.5, 2, 2), in_angle=seed * 20, **beam
    )
    grid = tv.Grid(random.integers(1, 25, 3), random.uniform(0.6, 1.5, 3), direction=np.eye(3)[random.permutation(3)])
    A = tv.ct.Projector(geometry, grid, model=model, layout=["views", "astra"][seed % 2])
    x, y = random.random((2, *A.domain_shape)), random.random((2, *A.range_shape))
    assert np.vdot(A(x), y) == pytest.approx(np.vdot(x, A.T(y)), rel=1e-5)


def test_a_ball_has_its_chords(backend):
    geometry = tv.ct.Geometry.circular(7, (31, 33), 1, parallel=True)
    z, y, x = np.ogrid[-15:16, -16:17, -17:18]
    rows, columns = np.ogrid[-15:16, -16:17]
    projections = tv.ct.Projector(geometry, geometry.grid((31, 33, 35), 1))(np.exp(-(x**2 + y**2 + z**2) / 32))
    assert (
        difference(projections, np.tile(np.sqrt(32 * np.pi) * np.exp(-(rows**2 + columns**2) / 32), (7, 1, 1))) < 0.01
    )


def test_subsets_copies_and_threads(scene, backend):
    A = scene.projector
    whole = A(scene.volume)
    for views in (slice(None, None, 10), [49, 3, 3], np.arange(50) > 40):
        assert difference(A[views](scene.volume), whole[views]) < 1e-6
    assert difference(sum(A.T[k::3](whole[k::3]) for k in range(3)), A.T @ whole) < 1e-5
    assert difference(pickle.loads(pickle.dumps(A.T)).T(scene.volume), whole) < 1e-5
    assert copy.deepcopy(A) is A
    with pytest.raises(AttributeError):
        A.grid = None

    def project(scale):
        with tv.running(backend=backend):
            return A(scale * scene.volume) / scale

    with ThreadPoolExecutor(4) as pool:
        assert max(difference(result, whole) for result in pool.map(project, range(1, 13))) < 1e-6


def test_scipy_solves_with_it(scene, backend):
    linalg = pytest.importorskip("scipy.sparse.linalg")
    A, measured = scene.projector, scene.projections.ravel()
    assert difference(linalg.lsqr(A, measured, iter_lim=20)[0], scene.volume.ravel()) < 0.1
    matrix = A.as_scipy()
    assert difference(linalg.cg(matrix.T @ matrix, matrix.T @ measured, maxiter=20)[0], scene.volume.ravel()) < 0.1
    assert difference(A @ scene.volume.ravel(), measured) < 1e-5


def test_nan_spreads(scene, backend):
    volume, views = scene.volume.copy(), scene.projections.copy()
    volume[8, 11, 14] = views[3, 13, 22] = np.nan
    assert np.isnan(scene.projector(volume)).any() and np.isnan(scene.projector.T(views)).any()


def test_an_image_must_lie_on_its_grid(scene):
    assert scene.projector.T(scene.projector(tv.Image(scene.volume, scene.grid))).grid == scene.grid
    with pytest.raises(tv.InputError, match="another grid"):
        scene.projector(tv.Image(scene.volume, tv.Grid(scene.grid.shape, 1.5)))
    with pytest.raises(tv.InputError, match=r"projections of the shape \(50, 27, 45\)"):
        scene.projector.T(scene.volume)
