//! Matrix products on cuBLASLt, with a plan kept for each shape. cudarc's safe call would plan each anew, has no f32
//! output for bf16 inputs, and runs f32 as TF32.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::PoisonError;

use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::{self, cublasLtMatmulDescAttributes_t as Attribute, cudaDataType_t as Format};

use super::Gpu;

const WORKSPACE_BYTES: usize = 32 << 20;
/// Row counts differ from step to step, so without a bound the plans would pile up.
const MOST_PLANS: usize = 1 << 14;

/// How a row-major matrix is stored, and whether the product reads it transposed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub rows: usize,
    pub cols: usize,
    pub stride: usize,
    pub is_bf16: bool,
    pub transposed: bool,
}

impl Shape {
    /// Its rows and columns as the product reads it.
    pub fn read(self) -> [usize; 2] {
        if self.transposed { [self.cols, self.rows] } else { [self.rows, self.cols] }
    }

    /// cuBLASLt is column-major, so it takes each of our matrices for its transpose.
    fn layout(self) -> Result<sys::cublasLtMatrixLayout_t, CublasError> {
        let format = if self.is_bf16 { Format::CUDA_R_16BF } else { Format::CUDA_R_32F };
        result::create_matrix_layout(format, self.cols as u64, self.rows as u64, self.stride as i64)
    }
}

struct Plan {
    description: sys::cublasLtMatmulDesc_t,
    /// Of our right operand, our left one, and the output: (left x right)' = right' x left'.
    layouts: [sys::cublasLtMatrixLayout_t; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

pub(super) struct Blas {
    handle: sys::cublasLtHandle_t,
    preference: sys::cublasLtMatmulPreference_t,
    workspace: u64,
    plans: HashMap<[Shape; 2], Plan>,
}

impl Blas {
    /// The device's context must be current.
    pub fn new() -> Result<Self, String> {
        let failed = |error: CublasError| format!("cuBLASLt gives {:?}", error.0);
        let (handle, preference) =
            (result::create_handle().map_err(failed)?, result::create_matmul_pref().map_err(failed)?);
        let attribute = sys::cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        // SAFETY: the attribute is a 64-bit count, and the workspace is cuBLASLt's alone.
        let workspace = unsafe {
            result::set_matmul_pref_attribute(preference, attribute, pointer(&(WORKSPACE_BYTES as u64)), 8)
                .map_err(failed)?;
            cudarc::driver::result::malloc_sync(WORKSPACE_BYTES)
                .map_err(|error| format!("the GPU gives {:?}", error.0))?
        };
        Ok(Self { handle, preference, workspace, plans: HashMap::new() })
    }

    fn plan(&self, [left, right]: [Shape; 2]) -> Result<Plan, CublasError> {
        let (rows, cols) = (left.read()[0], right.read()[1]);
        let out = Shape { rows, cols, stride: cols, is_bf16: false, transposed: false };
        let description = result::create_matmul_desc(sys::cublasComputeType_t::CUBLAS_COMPUTE_32F, Format::CUDA_R_32F)?;
        let layouts @ [a, b, c] = [right.layout()?, left.layout()?, out.layout()?];
        // SAFETY: the handles are live, and an operation is a 32-bit 0 for plain or 1 for transposed.
        unsafe {
            for (attribute, own) in
                [(Attribute::CUBLASLT_MATMUL_DESC_TRANSA, right), (Attribute::CUBLASLT_MATMUL_DESC_TRANSB, left)]
            {
                result::set_matmul_desc_attribute(description, attribute, pointer(&i32::from(own.transposed)), 4)?;
            }
            let found = result::get_matmul_algo_heuristic(self.handle, description, a, b, c, c, self.preference)?;
            Ok(Plan { description, layouts, algorithm: found.algo })
        }
    }

    fn multiply(&mut self, out: u64, [left, right]: [(u64, Shape); 2], add: bool) -> Result<(), CublasError> {
        let shapes = [left.1, right.1];
        if !self.plans.contains_key(&shapes) {
            if self.plans.len() == MOST_PLANS {
                self.plans.clear();
            }
            self.plans.insert(shapes, self.plan(shapes)?);
        }
        let Plan { description, layouts: [a, b, c], ref algorithm } = self.plans[&shapes];
        let ([left, right, out, workspace], kept) =
            ([left.0, right.0, out, self.workspace].map(|at| at as *mut c_void), f32::from(add));
        // SAFETY: each address has room for its shape, and is the start of an allocation, as the plan assumes.
        unsafe {
            let (one, kept, stream) = (pointer(&1f32), pointer(&kept), std::ptr::null_mut());
            result::matmul(
                self.handle,
                description,
                one,
                kept,
                right,
                a,
                left,
                b,
                out,
                c,
                out,
                c,
                algorithm,
                workspace,
                WORKSPACE_BYTES,
                stream,
            )
        }
    }
}

impl Gpu {
    /// Writes or adds left x right, in f32. No side may be empty.
    pub fn multiply(&self, out: u64, operands: [(u64, Shape); 2], add: bool) {
        let mut blas = self.blas.lock().unwrap_or_else(PoisonError::into_inner);
        let multiplied = self.call("a product", || Ok(blas.multiply(out, operands, add)));
        multiplied.unwrap_or_else(|error| panic!("cuBLASLt gives {:?}", error.0));
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: they are this plan's own, and a queued product no longer needs them.
        unsafe {
            self.layouts.into_iter().for_each(|layout| _ = result::destroy_matrix_layout(layout));
            _ = result::destroy_matmul_desc(self.description);
        }
    }
}

fn pointer<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}
