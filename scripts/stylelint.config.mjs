export default {
  extends: "stylelint-config-recommended",
  // The rule compares selectors of unrelated components that end in the same element.
  rules: { "no-descending-specificity": null },
};
