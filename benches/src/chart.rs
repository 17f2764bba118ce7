//! The top ten's times beside the peers', as a picture.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::engines::{Ask, Engine};
use crate::report::{Run, number};
use crate::suites::search;

const KINDS: [(&str, &str); 5] = [
    ("word", "one word"),
    ("any", "any word"),
    ("all", "all words"),
    ("phrase", "phrase"),
    ("sentence", "sentence"),
];
const FONT: &str = "sans-serif";
const LINE_PIXELS: u32 = 17;
const INK: RGBColor = RGBColor(40, 40, 40);

/// A line for each engine under each kind of query. The scale is logarithmic, so marks are dots.
pub fn draw(run: &Run, path: &Path) -> Result<()> {
    let table = run.table(&search::title(Ask::Top(10))).context("the run lacks the suite top10")?;
    let groups: Vec<(&str, BTreeMap<Engine, f64>)> =
        KINDS.iter().map(|&(label, name)| (name, measured(table.figures(label)))).collect();
    let times = || groups.iter().flat_map(|(_, figures)| figures.values().copied());
    let left = 10f64.powf(times().fold(f64::MAX, f64::min).log10().floor());
    let right = times().fold(left, f64::max) * 4.0;
    let lines = times().count() + groups.len();

    let area = SVGBackend::new(path, (760, 80 + LINE_PIXELS * lines as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("Time for the ten best rows (logarithmic; less is better)", (FONT, 19))
        .margin(10)
        .margin_left(230)
        .margin_right(30)
        .x_label_area_size(24)
        .build_cartesian_2d((left..right).log_scale(), lines as f64..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .disable_y_axis()
        .max_light_lines(0)
        .bold_line_style(INK.mix(0.12))
        .x_label_style((FONT, 15))
        .x_label_formatter(&|time| duration(*time, |figure| format!("{figure:.0}")))
        .draw()?;

    let style = |color: &RGBColor| {
        (FONT, 15).into_font().color(color).pos(Pos::new(HPos::Left, VPos::Center))
    };
    let (plot, mut line) = (chart.plotting_area(), 0.0);
    for (name, figures) in &groups {
        let (x, y) = chart.backend_coord(&(left, line + 1.0));
        let bold = (FONT, 16, FontStyle::Bold).into_font().color(&INK).pos(style(&INK).pos);
        area.draw(&Text::new(*name, (x - 215, y), bold))?;
        for (engine, &time) in figures {
            line += 1.0;
            let color =
                if engine.is_inlay() { RGBColor(0, 95, 175) } else { RGBColor(110, 110, 110) };
            plot.draw(&PathElement::new([(left, line), (time, line)], color.mix(0.3)))?;
            plot.draw(&Circle::new((time, line), 4, color.filled()))?;
            let ((start, y), (end, _)) =
                (chart.backend_coord(&(left, line)), chart.backend_coord(&(time, line)));
            area.draw(&Text::new(engine.to_string(), (start - 120, y), style(&color)))?;
            area.draw(&Text::new(duration(time, number), (end + 9, y), style(&color)))?;
        }
        line += 1.0;
    }
    Ok(area.present()?)
}

fn measured(mut figures: BTreeMap<Engine, f64>) -> BTreeMap<Engine, f64> {
    figures.remove(&Engine::FasterPeer);
    figures
}

fn duration(microseconds: f64, spell: impl Fn(f64) -> String) -> String {
    let units = [(1e6, "s"), (1e3, "ms")].into_iter().find(|unit| microseconds >= unit.0 * 0.9995);
    let (scale, unit) = units.unwrap_or((1.0, "µs"));
    format!("{} {unit}", spell(microseconds / scale))
}
