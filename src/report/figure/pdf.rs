//! SVG pages to one PDF.

use crate::cores;
use crate::store::FORMAT_VERSION;
use anyhow::{Result, anyhow};
use pdf_writer::{Content, Finish, Name, Pdf, Rect, Ref, TextStr};
use std::collections::HashMap;
use svg2pdf::usvg::fontdb::Source;
use svg2pdf::usvg::{Options, Tree};

pub fn pdf(pages: &[String]) -> Result<Vec<u8>> {
    let mut options = Options { dpi: 72.0, ..Options::default() };
    // The font is built in, as a cluster's nodes often have none.
    options.fontdb_mut().load_font_source(Source::Binary(std::sync::Arc::new(dejavu::sans::regular())));
    let convert = |svg: &String| {
        let tree = Tree::from_str(svg, &options)?;
        Ok((svg2pdf::to_chunk(&tree, Default::default()).map_err(|error| anyhow!("{error}"))?, tree.size()))
    };
    let drawings = cores::map(pages, convert).into_iter().collect::<Result<Vec<_>>>()?;

    let (mut pdf, mut next, mut page_ids) = (Pdf::new(), Ref::new(1), Vec::new());
    let [catalog, tree, info] = [(); 3].map(|()| next.bump());
    for ((chunk, drawing), size) in drawings {
        let mut ids = HashMap::new();
        pdf.extend(&chunk.renumber(|old| *ids.entry(old).or_insert_with(|| next.bump())));
        let (page_id, content_id, name) = (next.bump(), next.bump(), Name(b"Figure"));
        let mut page = pdf.page(page_id);
        page.media_box(Rect::new(0.0, 0.0, size.width(), size.height())).parent(tree).contents(content_id);
        page.resources().x_objects().pair(name, ids[&drawing]);
        page.finish();
        let mut content = Content::new();
        content.transform([size.width(), 0.0, 0.0, size.height(), 0.0, 0.0]).x_object(name);
        pdf.stream(content_id, &content.finish());
        page_ids.push(page_id);
    }
    pdf.catalog(catalog).pages(tree);
    pdf.pages(tree).count(page_ids.len() as i32).kids(page_ids);
    pdf.document_info(info).creator(TextStr(&format!("spectuner-mpi, format_version {FORMAT_VERSION}")));
    Ok(pdf.finish())
}
