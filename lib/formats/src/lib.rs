//! Writes a report as JSON, JUnit, HTML or GitHub annotations.
