//! The tools that exist, and those that one run is offered.

use std::sync::Arc;

use banto_core::{Run, Shelf, Tool, ToolSpec};

use crate::gate;

#[derive(Clone)]
pub struct Toolbox {
    /// In a fixed order, which keeps the prompt's prefix cacheable.
    pub tools: Vec<Arc<dyn Tool>>,
    pub shelves: Vec<Arc<dyn Shelf>>,
}

pub(crate) struct Offered<'a> {
    /// Those that have something for the person.
    shelves: Vec<&'a dyn Shelf>,
    run: &'a Run,
    /// Those that the person may not use too, so that calling one gets a refusal that says why.
    known: Vec<(String, Arc<dyn Tool>)>,
    pub specs: Vec<ToolSpec>,
}

impl Toolbox {
    /// Also returns the shelves' lists, for the system prompt.
    pub(crate) fn offer_to<'a>(&'a self, run: &'a Run) -> (Offered<'a>, Vec<String>) {
        let mut offered = Offered { shelves: Vec::new(), run, known: Vec::new(), specs: Vec::new() };
        self.tools.iter().for_each(|tool| offered.add(tool.clone()));
        let mut catalogues = Vec::new();
        for shelf in &self.shelves {
            let Some((catalogue, loader)) = shelf.catalogue(run) else { continue };
            catalogues.push(catalogue);
            offered.add(loader);
            offered.shelves.push(shelf.as_ref());
        }
        (offered, catalogues)
    }
}

impl Offered<'_> {
    /// A name that no shelf can serve now is left out. Calling it says why.
    pub async fn unlock(&mut self, names: Vec<String>) {
        for name in names {
            if self.known(&name).is_none()
                && let Ok(tool) = self.find(&name).await
            {
                self.add(tool);
            }
        }
    }

    pub fn has_shelves(&self) -> bool {
        !self.shelves.is_empty()
    }

    /// A tool on a shelf can be called before it is loaded, since it is the gate that decides and not the offer.
    pub async fn find(&self, name: &str) -> Result<Arc<dyn Tool>, String> {
        if let Some(tool) = self.known(name) {
            return Ok(tool.clone());
        }
        for shelf in &self.shelves {
            if let Some(found) = shelf.tool(name, self.run).await {
                return found;
            }
        }
        let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
        Err(format!("There is no tool named {name}. The tools are: {}.", names.join(", ")))
    }

    fn known(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.known.iter().find(|(known, tool)| known == name || tool.aliases().contains(&name)).map(|(_, tool)| tool)
    }

    fn add(&mut self, tool: Arc<dyn Tool>) {
        let spec = tool.spec();
        let name = spec.name.clone();
        if gate::may_use(self.run, &name, tool.as_ref()) && tool.suits(self.run) {
            self.specs.push(spec);
        }
        self.known.push((name, tool));
    }
}
