//! Drawing with plotters. It knows only colours, so each series gets a stand-in that then becomes a class.

use std::error::Error;
use std::ops::Range;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::chart::{Chart, Mark, Series};

/// The drawing is stretched to its box, so this sets only its precision.
const SIZE: (u32, u32) = (720, 180);
const GRID: RGBColor = RGBColor(1, 0, 0);
const TEXTURE: RGBColor = RGBColor(2, 0, 0);

pub(crate) struct Drawn {
    pub(crate) svg: String,
    pub(crate) time_ticks: Vec<f64>,
    pub(crate) value_ticks: Vec<f64>,
    times: Range<f64>,
    top: f64,
}

/// A stretch of a series without a gap: each point's time, floor and height.
type Run = Vec<(f64, f64, f64)>;

/// `None` if there is no span of time to draw.
pub(crate) fn draw(chart: &Chart) -> Option<Drawn> {
    let [first, .., last] = chart.times[..] else { return None };
    let (from, to) = chart.span.unwrap_or((first, last));
    if !(to - from).is_finite() || to - from < 1e-6 {
        return None;
    }
    let runs = stack(chart);
    let highest = runs.iter().flatten().flatten().fold(chart.least_top, |top, point| top.max(point.2));
    let top = if highest > 0.0 { (1.08 * highest).clamp(1e-6, 1e15) } else { 1.0 };
    // Minutes are not decimal, so long spans are divided in the unit in which they are read.
    let unit = [3_600.0, 60.0].into_iter().find(|unit| to - from >= 2.0 * unit).unwrap_or(1.0);
    let time_ticks = RangedCoordf64::from(from / unit..to / unit).key_points(6);
    let mut drawn = Drawn {
        svg: String::new(),
        time_ticks: time_ticks.into_iter().map(|time| time * unit).collect(),
        value_ticks: RangedCoordf64::from(0.0..top).key_points(5),
        times: from..to,
        top,
    };
    drawn.svg = with_classes(drawn.paint(&chart.series, &runs).ok()?, &chart.series);
    Some(drawn)
}

fn stack(chart: &Chart) -> Vec<Vec<Run>> {
    let mut floors = vec![0.0; chart.times.len()];
    let runs_of = |series: &Series| {
        let mut runs = vec![Run::new()];
        for ((&time, value), floor) in chart.times.iter().zip(&series.values).zip(&mut floors) {
            let Some(value) = value.map(|value| value.max(0.0)) else {
                runs.push(Run::new());
                continue;
            };
            let base = if series.mark.is_area() { std::mem::replace(floor, *floor + value) } else { 0.0 };
            runs.last_mut().into_iter().for_each(|run| run.push((time, base, base + value)));
        }
        runs.retain(|run| !run.is_empty());
        runs
    };
    chart.series.iter().map(runs_of).collect()
}

impl Drawn {
    /// How far from the left `time` lies, in percent.
    pub(crate) fn across(&self, time: f64) -> f64 {
        100.0 * (time - self.times.start) / (self.times.end - self.times.start)
    }

    /// How far from the bottom `value` lies, in percent.
    pub(crate) fn up(&self, value: f64) -> f64 {
        100.0 * value / self.top
    }

    fn paint(&self, series: &[Series], runs: &[Vec<Run>]) -> Result<String, Box<dyn Error>> {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut plot = ChartBuilder::on(&area).build_cartesian_2d(self.times.clone(), 0.0..self.top)?;
        plot.configure_mesh().disable_x_mesh().y_labels(5).max_light_lines(0).bold_line_style(GRID).draw()?;
        // Areas first, so that none hides a line.
        let mut order: Vec<_> = (0..series.len()).collect();
        order.sort_by_key(|&index| !series[index].mark.is_area());
        for index in order {
            for run in &runs[index] {
                let heights = run.iter().map(|&(time, _, height)| (time, height));
                if !series[index].mark.is_area() {
                    // A lone point becomes a line of no length, which its round ends make a dot.
                    let points = heights.cycle().take(run.len().max(2));
                    plot.draw_series(LineSeries::new(points, stand_in(index)))?;
                    continue;
                }
                let outline: Vec<_> =
                    heights.chain(run.iter().rev().map(|point| (point.0, point.1))).collect();
                plot.draw_series([Polygon::new(outline.clone(), stand_in(index))])?;
                if series[index].mark != Mark::Area {
                    let texture = RGBColor(TEXTURE.0, 0, u8::from(series[index].mark == Mark::Stippled));
                    plot.draw_series([Polygon::new(outline, texture)])?;
                }
            }
        }
        area.present()?;
        drop(plot);
        drop(area);
        Ok(svg)
    }
}

fn stand_in(index: usize) -> RGBColor {
    RGBColor(0, 0, index as u8)
}

fn with_classes(svg: String, series: &[Series]) -> String {
    let fixed = [(GRID, "grid"), (TEXTURE, "stripes"), (RGBColor(TEXTURE.0, 0, 1), "dots")];
    let classes = series.iter().enumerate().map(|(index, series)| (stand_in(index), series.class()));
    let svg = svg.replacen("<svg ", r#"<svg preserveAspectRatio="none" "#, 1);
    classes.chain(fixed.map(|(colour, class)| (colour, class.into()))).fold(svg, |svg, (colour, class)| {
        let (RGBColor(red, green, blue), class) = (colour, format!(r#"class="{class}""#));
        let colour = format!(r##""#{red:02X}{green:02X}{blue:02X}""##);
        svg.replace(&format!("fill={colour}"), &class).replace(&format!("stroke={colour}"), &class)
    })
}
