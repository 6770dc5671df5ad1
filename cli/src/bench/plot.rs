//! The figures of `weft bench` as an SVG drawing: latency beside bandwidth, against size.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Figures, Series};

const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];

pub fn draw(all: &[Series]) -> Result<String, Box<dyn Error>> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (1000, 400)).into_drawing_area();
        page.fill(&WHITE)?;
        let (left, right) = page.split_horizontally(500);
        panel(&left, "Latency (µs)", all, |figures| figures.latency_us)?;
        panel(&right, "Bandwidth (GB/s)", all, Figures::gigabytes_per_s)?;
        page.present()?;
    }
    Ok(svg)
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    title: &str,
    all: &[Series],
    value: fn(&Figures) -> f64,
) -> Result<(), Box<dyn Error>> {
    // A logarithmic axis has no place for the empty message.
    let points = |series: &Series| -> Vec<(f64, f64)> {
        series
            .figures
            .iter()
            .filter(|it| it.bytes > 0)
            .map(|it| (it.bytes as f64, value(it)))
            .collect()
    };
    let (sizes, values): (Vec<f64>, Vec<f64>) = all.iter().flat_map(points).unzip();
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(15)
        .x_label_area_size(40)
        .y_label_area_size(55)
        .build_cartesian_2d(around(&sizes)?.log_scale().base(2.0), around(&values)?.log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_desc("Message size")
        .x_label_formatter(&|&bytes| size_label(bytes.round() as usize))
        .y_label_formatter(&|value| format!("{}", *value as f32))
        .label_style(("sans-serif", 14))
        .draw()?;
    for (series, colour) in all.iter().zip(COLOURS.into_iter().cycle()) {
        chart
            .draw_series(
                LineSeries::new(points(series), colour.filled().stroke_width(2)).point_size(2),
            )?
            .label(&series.transport)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 16))
        .background_style(WHITE);
    Ok(legend.draw()?)
}

/// A range that holds all of `values` with a little room to spare.
fn around(values: &[f64]) -> Result<std::ops::Range<f64>, &'static str> {
    let [least, most] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
    least
        .zip(most)
        .map(|(least, most)| least / 1.3..most * 1.3)
        .ok_or("a plot needs a size above 0")
}

fn size_label(bytes: usize) -> String {
    match bytes {
        ..1024 => bytes.to_string(),
        1024..1_048_576 => format!("{}K", bytes >> 10),
        _ => format!("{}M", bytes >> 20),
    }
}
