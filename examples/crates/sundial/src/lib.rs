pub fn hour(degrees: f32) -> f32 {
    12.0 + degrees / 15.0
}
