//! Matrices inside slices.

/// A matrix to read. One of the two strides is 1.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(super) values: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    pub(super) row_stride: usize,
    pub(super) col_stride: usize,
}

impl<'a> View<'a> {
    /// All of a row-major matrix.
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        Self { values, rows: values.len() / cols, cols, row_stride: cols, col_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// `count` rows from `first` on.
    pub fn rows(self, first: usize, count: usize) -> Self {
        assert!(first + count <= self.rows);
        Self { values: self.values.get(first * self.row_stride..).unwrap_or_default(), rows: count, ..self }
    }

    /// `count` columns from `first` on.
    pub fn cols(self, first: usize, count: usize) -> Self {
        self.transposed().rows(first, count).transposed()
    }

    pub(super) fn is_row_major(self) -> bool {
        self.col_stride == 1
    }

    #[inline(always)]
    pub fn row(self, index: usize) -> &'a [f32] {
        debug_assert!(self.is_row_major());
        &self.values[index * self.row_stride..][..self.cols]
    }
}

/// Where a product goes: rows that start `stride` apart.
pub(crate) struct Out<'a> {
    pub values: &'a mut [f32],
    pub stride: usize,
    /// Rows are padded to whole vectors, and the padding may be set to zero.
    pub padded: bool,
    /// The product is added to what is there.
    pub add: bool,
    /// The product is multiplied by this.
    pub scale: f32,
    /// Added to the product, in large ones only: a row; and, unless `add` is set, a matrix laid out as `values` is.
    pub bias: Option<&'a [f32]>,
    pub base: Option<&'a [f32]>,
}

impl<'a> Out<'a> {
    pub fn new(values: &'a mut [f32], stride: usize) -> Self {
        Self { values, stride, padded: false, add: false, scale: 1.0, bias: None, base: None }
    }

    pub fn padded(values: &'a mut [f32], stride: usize) -> Self {
        Self { padded: true, ..Self::new(values, stride) }
    }
}
