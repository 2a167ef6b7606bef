//! What the compiler says about mistakes in declarations. `TRYBUILD=overwrite` renews the expected text.

#[test]
fn mistakes_in_declarations_are_explained_at_the_offending_token() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
