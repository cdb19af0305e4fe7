import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";

interface ButtonProps extends ComponentProps<"button"> {
  variant?: "default" | "primary" | "danger" | "quiet";
  icon?: LucideIcon;
  /** Shows a spinner, and marks the button as unavailable. It stays focusable, which `disabled` would prevent. */
  isPending?: boolean;
}

export function Button({ variant = "default", icon: Icon, isPending, children, ...props }: ButtonProps): ReactNode {
  return (
    <button
      type="button"
      title={props["aria-label"]}
      aria-busy={isPending}
      aria-disabled={isPending}
      {...props}
      className={`button ${variant}`}
    >
      {isPending ? <LoaderCircle className="spinner" /> : Icon && <Icon />}
      {children && <span>{children}</span>}
    </button>
  );
}

interface SegmentedControlProps<Value extends string> {
  label: string;
  options: { value: Value; label: ReactNode }[];
  value: Value;
  onChange(value: Value): void;
}

export function SegmentedControl<Value extends string>(props: SegmentedControlProps<Value>): ReactNode {
  return (
    <fieldset className="segmented-control" aria-label={props.label}>
      {props.options.map(({ value, label }) => (
        <button key={value} type="button" aria-pressed={value === props.value} onClick={() => props.onChange(value)}>
          {label}
        </button>
      ))}
    </fieldset>
  );
}
