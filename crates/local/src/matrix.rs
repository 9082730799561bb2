//! A layer of weights, multiplied in the form in which it is stored.
//!
//! Products are candle's, but for those that it is slow at. It would widen 16-bit weights for good, which takes twice the memory and
//! twice the time for each token. And on x86 it reads a prompt with simple quantized weights at a third of the speed of plain ones.
//! For those, a few rows at a time are widened here, and multiplied while they are in the cache. Plain weights go the same way,
//! since candle copies them for each product.
//!
//! The vector code is spelt out, because a build for size makes none by itself.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use candle_core::quantized::GgmlDType::{BF16, F16, F32, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};
use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{Device, Module, Tensor};
use pulp::{Simd, WithSimd};

use crate::fault::Result;
use crate::weights::Weights;

/// The rows of weights and of inputs that are multiplied together. Their sums fill the registers of AVX2.
const WEIGHT_ROWS: usize = 4;
const INPUT_ROWS: usize = 3;
/// A multiple of every CPU's vector length.
const LANES: usize = 16;
/// From this many tokens on, widening quantized weights pays.
const MANY: usize = 12;

pub(crate) struct Linear {
    matrix: Matrix,
    rows: usize,
    width: usize,
    bias: Option<Tensor>,
}

enum Matrix {
    Float(Vec<f32>),
    /// Each number holds a weight from the first half of a group of rows in its upper bits, and one from the second half.
    Half(Vec<u32>),
    BFloat(Vec<u32>),
    /// In blocks of 32, each with one scale.
    Blocks(QMatMul),
    Other(QMatMul),
}

impl Linear {
    pub fn load(weights: &Weights, name: &str) -> Result<Self> {
        let stored = weights.get(&format!("{name}.weight"))?;
        let ((rows, width), bytes) = (stored.dimensions()?, stored.bytes()?);
        let for_candle = || {
            let tensor = qtensor_from_ggml(stored.kind, &bytes, vec![rows, width], &Device::Cpu)?;
            // It has no vector code for these. Q8_0 is finer than any of them.
            QMatMul::from_qtensor(match stored.kind {
                Q4_1 | Q5_0 | Q5_1 => QTensor::quantize(&tensor.dequantize(&Device::Cpu)?, Q8_0)?,
                _ => tensor,
            })
        };
        let matrix = match stored.kind {
            _ if rows % WEIGHT_ROWS != 0 || width % LANES != 0 => Matrix::Other(for_candle()?),
            F32 => Matrix::Float(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()),
            F16 => Matrix::Half(paired(&bytes, width)),
            BF16 => Matrix::BFloat(paired(&bytes, width)),
            Q4_0 | Q4_1 | Q5_0 | Q5_1 | Q8_0 if cfg!(target_arch = "x86_64") => Matrix::Blocks(for_candle()?),
            _ => Matrix::Other(for_candle()?),
        };
        Ok(Self { matrix, rows, width, bias: weights.optional(&format!("{name}.bias"))? })
    }

    /// There is a row for each token, in and out.
    pub fn apply(&self, inputs: &Tensor) -> Result<Tensor> {
        let product = match &self.matrix {
            Matrix::Other(matrix) => matrix.forward(inputs)?,
            Matrix::Blocks(matrix) if inputs.dim(0)? < MANY => matrix.forward(inputs)?,
            _ => self.widening(inputs)?,
        };
        Ok(self.bias.iter().try_fold(product, |product, bias| product.broadcast_add(bias))?)
    }

    fn widening(&self, inputs: &Tensor) -> Result<Tensor> {
        let count = inputs.dim(0)?;
        let inputs: &[f32] = &inputs.reshape(count * self.width)?.to_vec1()?;
        // Atomic only so that the threads can share it. Each writes its own columns.
        let (outputs, fault) = (Vec::from_iter((0..count * self.rows).map(|_| AtomicU32::new(0))), OnceLock::new());
        candle_core::utils::barrier_pool().execute_chunked(self.rows / WEIGHT_ROWS, |groups| {
            if let Err(error) = pulp::Arch::new().dispatch(Share { linear: self, groups, inputs, outputs: &outputs }) {
                let _ = fault.set(error);
            }
        });
        fault.into_inner().map_or(Ok(()), Err)?;
        let outputs = outputs.into_iter().map(|bits| f32::from_bits(bits.into_inner()));
        Ok(Tensor::from_vec(Vec::from_iter(outputs), (count, self.rows), &Device::Cpu)?)
    }
}

/// One thread's part of a product.
struct Share<'a> {
    linear: &'a Linear,
    groups: Range<usize>,
    inputs: &'a [f32],
    outputs: &'a [AtomicU32],
}

// All of this is inlined into a copy for each kind of CPU, and compiled with its instructions.
impl WithSimd for Share<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<()> {
        let Linear { ref matrix, rows, width, .. } = *self.linear;
        let (mut wide, count) = (vec![0.0; WEIGHT_ROWS * width], self.inputs.len() / width);
        for first in self.groups.map(|group| group * WEIGHT_ROWS) {
            let weights = match matrix {
                Matrix::Float(weights) => &weights[first * width..][..wide.len()],
                Matrix::Half(pairs) => widen::<S, true>(simd, &mut wide, &pairs[first * width / 2..]),
                Matrix::BFloat(pairs) => widen::<S, false>(simd, &mut wide, &pairs[first * width / 2..]),
                Matrix::Blocks(matrix) | Matrix::Other(matrix) => {
                    let numbers = Tensor::arange(first as u32, (first + WEIGHT_ROWS) as u32, &Device::Cpu)?;
                    wide = matrix.embedding(&numbers)?.flatten_all()?.to_vec1()?;
                    &wide
                }
            };
            let mut input = 0;
            while input < count {
                let (inputs, outputs) = (&self.inputs[input * width..], &self.outputs[input * rows + first..]);
                input += match count - input {
                    INPUT_ROWS.. => multiply::<S, INPUT_ROWS>(simd, weights, inputs, outputs, rows),
                    _ => multiply::<S, 1>(simd, weights, inputs, outputs, rows),
                };
            }
        }
        Ok(())
    }
}

fn paired(bytes: &[u8], width: usize) -> Vec<u32> {
    let (number, mut pairs) =
        (|bytes: &[u8; 2]| u32::from(u16::from_le_bytes(*bytes)), Vec::with_capacity(bytes.len() / 4));
    for group in bytes.as_chunks().0.chunks((WEIGHT_ROWS * width).max(1)) {
        let (upper, lower) = group.split_at(group.len() / 2);
        pairs.extend(upper.iter().zip(lower).map(|(upper, lower)| number(upper) << 16 | number(lower)));
    }
    pairs
}

#[inline(always)]
fn widen<'a, S: Simd, const IS_HALF: bool>(simd: S, wide: &'a mut [f32], pairs: &[u32]) -> &'a [f32] {
    let all = S::as_mut_simd_f32s(wide).0;
    let (first, second) = all.split_at_mut(all.len() / 2);
    for ((first, second), pair) in first.iter_mut().zip(second).zip(S::as_simd_u32s(pairs).0) {
        let upper = simd.and_u32s(*pair, simd.splat_u32s(0xffff_0000));
        let lower = simd.wrapping_dyn_shl_u32s(*pair, simd.splat_u32s(16));
        (*first, *second) = match IS_HALF {
            true => (from_half(simd, upper), from_half(simd, lower)),
            false => (simd.transmute_f32s_u32s(upper), simd.transmute_f32s_u32s(lower)),
        };
    }
    wide
}

/// Takes `N` rows of the inputs, and returns that number.
#[inline(always)]
fn multiply<S: Simd, const N: usize>(
    simd: S,
    weights: &[f32],
    inputs: &[f32],
    outputs: &[AtomicU32],
    stride: usize,
) -> usize {
    let (weights, inputs) = (S::as_simd_f32s(weights).0, S::as_simd_f32s(inputs).0);
    let steps = weights.len() / WEIGHT_ROWS;
    let weights: [_; WEIGHT_ROWS] = std::array::from_fn(|row| &weights[row * steps..][..steps]);
    let inputs: [_; N] = std::array::from_fn(|row| &inputs[row * steps..][..steps]);
    let mut sums = [[simd.splat_f32s(0.0); N]; WEIGHT_ROWS];
    for step in 0..steps {
        for (sums, weights) in sums.iter_mut().zip(weights) {
            for (sum, inputs) in sums.iter_mut().zip(inputs) {
                *sum = simd.mul_add_e_f32s(weights[step], inputs[step], *sum);
            }
        }
    }
    for (row, sums) in sums.into_iter().enumerate() {
        for (input, sum) in sums.into_iter().enumerate() {
            outputs[input * stride + row].store(simd.reduce_sum_f32s(sum).to_bits(), Ordering::Relaxed);
        }
    }
    N
}

/// For finite numbers, in the upper 16 bits.
#[inline(always)]
fn from_half<S: Simd>(simd: S, bits: S::u32s) -> S::f32s {
    let rest = simd.wrapping_dyn_shr_u32s(simd.and_u32s(bits, simd.splat_u32s(0x7fff_0000)), simd.splat_u32s(3));
    let normal = simd.transmute_f32s_u32s(simd.add_u32s(rest, simd.splat_u32s(112 << 23)));
    // The tiniest have no leading 1, and only for them is this the less of the two.
    let tiny = simd.mul_add_e_f32s(normal, simd.splat_f32s(2.0), simd.splat_f32s(-1.0 / (1 << 14) as f32));
    let size = simd.transmute_u32s_f32s(simd.min_f32s(normal, tiny));
    simd.transmute_f32s_u32s(simd.or_u32s(size, simd.and_u32s(bits, simd.splat_u32s(0x8000_0000))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_finite_half_is_widened_exactly() {
        let finite = Vec::from_iter((0..=u16::MAX).filter(|bits| bits & 0x7c00 != 0x7c00));
        let bytes = Vec::from_iter(finite.iter().flat_map(|bits| bits.to_le_bytes()));
        let halves = Tensor::from_raw_buffer(&bytes, candle_core::DType::F16, &[finite.len()], &Device::Cpu).unwrap();
        let expected: Vec<f32> = halves.to_dtype(candle_core::DType::F32).unwrap().to_vec1().unwrap();
        let (pairs, mut wide) = (paired(&bytes, finite.len() / WEIGHT_ROWS), vec![0.0; finite.len()]);
        assert_eq!(widen::<_, true>(pulp::Scalar, &mut wide, &pairs), expected);
    }
}
