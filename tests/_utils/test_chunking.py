"""Row slices partition an array into chunks of bounded size."""

from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from skda._utils.chunking import make_cache_sized_slices, make_row_slices

MAX_CELLS_PER_CHUNK = 2**20
ROW_COUNTS = st.integers(1, 5000)
# The width of a sparse matrix is its mean number of stored values per row, which is fractional.
WIDTHS = st.integers(0, 2**21) | st.floats(0, 2**12)
SLICE_FUNCTIONS = [make_row_slices, make_cache_sized_slices]


def get_lengths(slices):
    return [rows.stop - rows.start for rows in slices]


@pytest.mark.parametrize("make_slices", SLICE_FUNCTIONS)
@given(row_count=ROW_COUNTS, width=WIDTHS)
@example(row_count=1024, width=1024)
@example(row_count=1025, width=1024)
def test_slices_partition_the_rows(make_slices, row_count, width):
    slices = make_slices(row_count, width)
    assert (slices[0].start, slices[-1].stop) == (0, row_count)
    assert all(previous.stop == current.start for previous, current in pairwise(slices))
    assert min(get_lengths(slices)) >= 1


@pytest.mark.parametrize("make_slices", SLICE_FUNCTIONS)
def test_zero_rows_give_no_slices(make_slices):
    assert make_slices(0, 10) == []


@given(ROW_COUNTS, st.integers(1, MAX_CELLS_PER_CHUNK))
@example(1024, 1024)
@example(1025, 1024)
def test_chunks_are_the_largest_within_the_cell_limit(row_count, width):
    lengths = get_lengths(make_row_slices(row_count, width))
    assert max(lengths) * width <= MAX_CELLS_PER_CHUNK
    assert all((length + 1) * width > MAX_CELLS_PER_CHUNK for length in lengths[:-1])


def test_rows_wider_than_the_cell_limit_are_separate_chunks():
    assert get_lengths(make_row_slices(3, 2 * MAX_CELLS_PER_CHUNK)) == [1, 1, 1]


@pytest.mark.parametrize("width", [0, 0.25])
def test_width_below_one_counts_as_one(width):
    lengths = get_lengths(make_row_slices(MAX_CELLS_PER_CHUNK + 1, width))
    assert lengths == [MAX_CELLS_PER_CHUNK, 1]


@pytest.mark.parametrize(("width", "expected"), [(64, 1024), (4096, 16), (10**6, 16)])
def test_cache_sized_chunks_have_65536_cells_and_at_least_16_rows(width, expected):
    assert get_lengths(make_cache_sized_slices(2 * expected, width)) == [expected, expected]
