//! f32 products, by the `gemm` crate.

use fearless_simd::Level;
use gemm::Parallelism;

use super::view::View;

/// `out (+)= left x right`.
pub fn multiply(level: Level, out: &mut [f32], left: View, right: View, add: bool) {
    assert_eq!(out.len(), left.rows * right.cols);
    let (rows, cols, inner, out) = (left.rows, right.cols, left.cols, out.as_mut_ptr());
    // gemm's kernels go down columns, so they are given the transposed product.
    let [(a, a_col, a_row), (b, b_col, b_row)] =
        [right, left].map(|view| (view.values.as_ptr(), view.row_stride as isize, view.col_stride as isize));

    // gemm would pick the CPU's widest kernels, which a device that is held to AVX2 must not use.
    #[cfg(target_arch = "x86_64")]
    if let (Level::Avx2(_), Some(simd)) = (level, gemm_common::simd::V3::try_new()) {
        use gemm_f32::microkernel::fma::f32::{H_M, H_N, H_UKR, MR_DIV_N, NR, UKR};
        // SAFETY: as below.
        #[rustfmt::skip]
        return unsafe {
            gemm_common::gemm::gemm_basic_generic::<_, f32, 8, { MR_DIV_N * 8 }, NR, MR_DIV_N, H_M, H_N>(
                simd, cols, rows, inner, out, cols as isize, 1, add, a, a_col, a_row, b, b_col, b_row, 1.0, 1.0,
                false, false, false, |a, b, c| a * b + c, &UKR, &H_UKR, false, Parallelism::None,
            )
        };
    }
    let _ = level;
    // SAFETY: a view's rows and columns lie within its slice by construction, and `out` was just checked.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            cols, rows, inner, out, cols as isize, 1, add, a, a_col, a_row, b, b_col, b_row, 1.0, 1.0,
            false, false, false, Parallelism::None,
        );
    };
}
