"""The traffic count, on a program that is small enough to count by hand."""

import pytest

from benchmarks import traffic

PROGRAM = """
%update (a: bf16[10,1000,500], b: bf16[10,1000,500], i: s32[]) -> bf16[10,1000,500] {
  %a = bf16[10,1000,500]{2,1,0} parameter(0)
  %b = bf16[10,1000,500]{2,1,0} parameter(1)
  %i = s32[] parameter(2)
  %piece = bf16[1,1000,500]{2,1,0} dynamic-slice(%b, %i, %i, %i), dynamic_slice_sizes={1,1000,500}
  ROOT %new = bf16[10,1000,500]{2,1,0} dynamic-update-slice(%a, %piece, %i, %i, %i)
}

%body (state: (s32[], bf16[10,1000,500])) -> bf16[10,1000,500] {
  %state = (s32[], bf16[10,1000,500]{2,1,0}, bf16[10,1000,500]{2,1,0}) parameter(0)
  %n = s32[] get-tuple-element(%state), index=0
  %x = bf16[10,1000,500]{2,1,0} get-tuple-element(%state), index=1
  %y = bf16[10,1000,500]{2,1,0} get-tuple-element(%state), index=2
  ROOT %fusion.1 = bf16[10,1000,500]{2,1,0} fusion(%x, %y, %n), kind=kLoop, calls=%update
}

ENTRY %main (p: bf16[4000,2000]) -> bf16[4000,1000] {
  %p = bf16[4000,2000]{1,0} parameter(0)
  %w = bf16[2000,1000]{1,0} parameter(1)
  %loop = (s32[]) while(%p), body=%body, backend_config={"known_trip_count":{"n":"10"}}
  ROOT %dot = (bf16[4000,1000]{1,0}, s8[99]{0}) custom-call(%p, %w), custom_call_target="__cublas"
}
"""


def test_a_loop_moves_its_slices_and_a_product_costs_its_arithmetic():
    loop, product = traffic.kernels(PROGRAM)
    assert (loop.launches, product.launches) == (10, 1)
    assert loop.gigabytes == pytest.approx(0.02, rel=1e-4)
    assert loop.milliseconds == pytest.approx(0.02 / 3.9 + 0.03, rel=1e-4)
    assert product.gigabytes == pytest.approx(0.028)
    assert product.milliseconds == pytest.approx(2 * 4000 * 2000 * 1000 / 590e9 + 0.003)


def test_a_loop_of_unknown_length_is_refused():
    with pytest.raises(ValueError, match="trip count"):
        traffic.floor(PROGRAM.replace("known_trip_count", "other"))
