//! Physical constants, and the few formulas that several modules share.

pub const C_KMS: f64 = 299_792.458;
/// h/k.
pub const K_PER_MHZ: f64 = 4.799_243_073e-5;
/// hc/k, the second radiation constant.
pub const K_PER_WAVENUMBER: f64 = 1.438_776_878;
pub const CMB_K: f64 = 2.725;
/// A Gaussian's full width at half maximum, in standard deviations.
pub const FWHM_PER_SIGMA: f64 = 2.354_820_045;

/// v_LSR is sought, and foreground clouds may lie, this far either side of zero and of the source.
pub const VELOCITY_REACH_KMS: f64 = 500.0;

/// The Rayleigh-Jeans equivalent J(T) of a black body.
pub fn radiation_k(freq_mhz: f64, temp_k: f64) -> f64 {
    let photon_k = K_PER_MHZ * freq_mhz;
    photon_k / (photon_k / temp_k).exp_m1()
}

/// Where a line appears at a radio velocity.
pub fn shifted_mhz(rest_mhz: f64, velocity_kms: f64) -> f64 {
    rest_mhz * (1.0 - velocity_kms / C_KMS)
}

/// The radio velocity of gas that moves at `offset_kms` in the frame of a source at `source_kms`.
pub fn combined_kms(source_kms: f64, offset_kms: f64) -> f64 {
    source_kms + offset_kms * (1.0 - source_kms / C_KMS)
}

/// The inverse of [`combined_kms`]: the offset, in the source's frame, of gas at a radio velocity.
pub fn offset_kms(source_kms: f64, velocity_kms: f64) -> f64 {
    (velocity_kms - source_kms) / (1.0 - source_kms / C_KMS)
}

/// The radio velocity at a redshift.
pub fn radio_kms(redshift: f64) -> f64 {
    C_KMS * redshift / (1.0 + redshift)
}

/// The redshift at a radio velocity.
pub fn redshift(velocity_kms: f64) -> f64 {
    velocity_kms / (C_KMS - velocity_kms)
}

/// The temperature of the cosmic background where a source is.
pub fn cmb_k(source_kms: f64) -> f64 {
    CMB_K * (1.0 + redshift(source_kms).max(0.0))
}
