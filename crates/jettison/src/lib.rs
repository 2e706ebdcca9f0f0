//! Overload protection for tower services.
