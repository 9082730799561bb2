//! BERT's activation. candle's takes one number at a time, which would be a third of the time for a passage.

use candle_core::{Device, Tensor};
use pulp::{Simd, WithSimd};

use crate::fault::Result;

/// Abramowitz and Stegun's formula 7.1.28, highest power first: 1 - erf is this to the power -16, within 3e-7.
const POLYNOMIAL: [f32; 7] =
    [0.000_043_063_8, 0.000_276_567_2, 0.000_152_014_3, 0.009_270_527, 0.042_282_01, 0.070_523_08, 1.0];

struct Gelu<'a>(&'a mut [f32]);

pub(crate) fn gelu(inputs: &Tensor) -> Result<Tensor> {
    let mut values: Vec<f32> = inputs.flatten_all()?.to_vec1()?;
    pulp::Arch::new().dispatch(Gelu(&mut values));
    Ok(Tensor::from_vec(values, inputs.shape(), &Device::Cpu)?)
}

impl WithSimd for Gelu<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (most, rest) = S::as_mut_simd_f32s(self.0);
        for values in most {
            *values = of(simd, *values);
        }
        for value in rest {
            *value = of(pulp::Scalar, *value);
        }
    }
}

#[inline(always)]
fn of<S: Simd>(simd: S, value: S::f32s) -> S::f32s {
    let (size, zero) = (simd.abs_f32s(value), simd.splat_f32s(0.0));
    let (scaled, mut power) = (simd.mul_f32s(size, simd.splat_f32s(std::f32::consts::FRAC_1_SQRT_2)), zero);
    for factor in POLYNOMIAL {
        power = simd.mul_add_e_f32s(power, scaled, simd.splat_f32s(factor));
    }
    for _ in 0..4 {
        power = simd.mul_f32s(power, power);
    }
    simd.sub_f32s(simd.max_f32s(value, zero), simd.div_f32s(size, simd.add_f32s(power, power)))
}
