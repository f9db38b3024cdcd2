title: One record of "Sensitivity labels removed or lowered in bulk"
name: m365-labels-removed-record
level: informational
logsource: {product: m365, service: sharepoint}
detection:
  removed:
    Operation: [FileSensitivityLabelRemoved, SensitivityLabelRemoved]
  changed:
    Operation: [FileSensitivityLabelChanged, SensitivityLabelUpdated, SensitivityLabelChanged]
    SensitivityLabelEventData.LabelEventType: [2, 3, LabelDowngraded, LabelRemoved]
  condition: removed or changed
---
title: Sensitivity labels removed or lowered in bulk
name: m365-labels-removed
level: critical
tags: [attack.t1565.001]
correlation:
  type: value_count
  rules: [m365-labels-removed-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10, field: ObjectId}
molehunt:
  reason: removed or lowered the sensitivity label of {value} file{s}
  next_step: Restore the labels, and check whether the files were then downloaded, mailed or shared.
---
title: Sensitivity label removed
name: m365-label-removed
level: medium
tags: [attack.t1565.001]
logsource: {product: m365, service: sharepoint}
detection:
  selection:
    Operation: [FileSensitivityLabelRemoved, SensitivityLabelRemoved, SiteSensitivityLabelRemoved]
  condition: selection
molehunt:
  reason: removed the sensitivity label of {item}
  fields:
    item: [Parameters.Identity, ObjectId]
  observables: {item: resource}
  next_step: Restore the labels, and check whether the files were then downloaded, mailed or shared.
---
title: One record of "Files copied to removable media in bulk"
name: m365-bulk-usb-copies-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  selection:
    Operation: [FileCopiedToRemovableMedia, FileCreatedOnRemovableMedia, FileTransferredByBluetooth]
  condition: selection
---
title: Files copied to removable media in bulk
name: m365-bulk-usb-copies
level: high
tags: [attack.t1052.001]
correlation:
  type: value_count
  rules: [m365-bulk-usb-copies-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 50, field: ObjectId}
molehunt:
  reason: copied {value} file{s} to removable media
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Files copied to a network share or remote desktop in bulk"
name: m365-bulk-share-copies-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  selection:
    Operation: [FileCopiedToNetworkShare, FileCopiedToRemoteDesktopSession]
  condition: selection
---
title: Files copied to a network share or remote desktop in bulk
name: m365-bulk-share-copies
level: high
tags: [attack.t1074.002]
correlation:
  type: value_count
  rules: [m365-bulk-share-copies-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 100, field: ObjectId}
molehunt:
  reason: copied {value} file{s} to a network share or remote desktop
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Files printed in bulk"
name: m365-bulk-printing-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  selection: {Operation: FilePrinted}
  condition: selection
---
title: Files printed in bulk
name: m365-bulk-printing
level: high
tags: [attack.t1052]
correlation:
  type: value_count
  rules: [m365-bulk-printing-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 40, field: ObjectId}
molehunt:
  reason: printed {value} file{s} on the printer {printer}
  fields: {printer: TargetPrinterName}
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Files archived in bulk"
name: m365-bulk-archiving-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  selection:
    Operation: [FileArchived, ArchiveCreated]
  condition: selection
---
title: Files archived in bulk
name: m365-bulk-archiving
level: high
tags: [attack.t1560.001]
correlation:
  type: value_count
  rules: [m365-bulk-archiving-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 50, field: ObjectId}
molehunt:
  reason: archived {value} file{s}
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Files uploaded to a site in bulk"
name: m365-bulk-uploads-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  upload: {Operation: FileUploadedToCloud}
  tenant:
    TargetDomain|endswith: [.sharepoint.com, .office.com, .cloud.microsoft]
  condition: upload and not tenant
---
title: Files uploaded to a site in bulk
name: m365-bulk-uploads
level: high
tags: [attack.t1567]
correlation:
  type: value_count
  rules: [m365-bulk-uploads-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 50, field: ObjectId}
molehunt:
  reason: uploaded {value} file{s} to {site}
  fields: {site: TargetDomain}
  observables: {site: domain}
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Files uploaded to personal storage or webmail"
name: m365-personal-storage-uploads-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  selection:
    Operation: FileUploadedToCloud
    TargetDomain|re: (?i)(^|\.)(dropbox\.com|drive\.google\.com|mail\.google\.com|onedrive\.live\.com|outlook\.live\.com|icloud\.com|mega\.nz|mega\.io|wetransfer\.com|pcloud\.com|mediafire\.com|proton\.me|mail\.yahoo\.com|gofile\.io|web\.whatsapp\.com|web\.telegram\.org)$
  condition: selection
---
title: Files uploaded to personal storage or webmail
name: m365-personal-storage-uploads
level: high
tags: [attack.t1567.002]
correlation:
  type: value_count
  rules: [m365-personal-storage-uploads-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10, field: ObjectId}
molehunt:
  reason: uploaded {value} file{s} to the personal storage or webmail site {site}
  fields: {site: TargetDomain}
  observables: {site: domain}
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Content uploaded or pasted to an AI site"
name: m365-ai-site-uploads-record
level: informational
logsource: {product: m365, service: endpoint}
detection:
  selection:
    Operation: [FileUploadedToCloud, PastedToBrowser]
    TargetDomain|re: (?i)(^|\.)(chatgpt\.com|openai\.com|claude\.ai|gemini\.google\.com|aistudio\.google\.com|notebooklm\.google\.com|deepseek\.com|perplexity\.ai|grok\.com|mistral\.ai|poe\.com|meta\.ai)$
  condition: selection
---
title: Content uploaded or pasted to an AI site
name: m365-ai-site-uploads
level: high
tags: [attack.t1567]
correlation:
  type: event_count
  rules: [m365-ai-site-uploads-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 10}
molehunt:
  reason: uploaded or pasted content to the AI site {site} {times}
  fields: {site: TargetDomain}
  observables: {site: domain}
  next_step: Review the names of the files, and ask the user's manager whether the work needs them
    there.
---
title: One record of "Items made public in bulk, in any source"
name: m365-bulk-public-links-record
level: informational
logsource: {product: molehunt, category: cloud}
detection:
  selection: {action: share, to: anyone}
  condition: selection
---
title: Items made public in bulk, in any source
name: m365-bulk-public-links
level: high
tags: [attack.t1567]
correlation:
  type: value_count
  rules: [m365-bulk-public-links-record]
  group-by: [molehunt.user]
  timespan: 1d
  condition: {gte: 20, field: target}
molehunt:
  reason: made {value} item{s} accessible to anyone
  next_step: Check what the resource holds and who has accessed it, and withdraw the access unless
    it was approved.
---
title: Administrator added to another user's OneDrive
name: m365-onedrive-taken-over
level: high
tags: [attack.t1098]
logsource: {product: molehunt, category: cloud}
detection:
  selection:
    action: grant
    target|contains|all: [SiteCollectionAdminAdded, /personal/]
  condition: selection
molehunt:
  reason: 'added an administrator to another user''s OneDrive: {item}'
  fields: {item: target}
  observables: {item: resource}
  next_step: Ask the owner whether the access was agreed, and list what was read.
