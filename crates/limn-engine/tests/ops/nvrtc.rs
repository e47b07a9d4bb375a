#[test]
#[ignore = "it needs NVRTC on LD_LIBRARY_PATH"]
fn every_kernel_compiles_for_ampere_and_hopper() {
    for architecture in [80, 90] {
        let image = limn_engine::compile_kernels(architecture).unwrap_or_else(|log| panic!("{log}"));
        assert!(image.starts_with(b"\x7fELF") && image.windows(16).any(|name| name == b"attend_keys_back"));
    }
}
