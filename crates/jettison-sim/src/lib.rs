//! Scenarios, modelled services and scoring, on virtual time.
